"""What the formats share: places in a document, and errors."""

from pathlib import Path

from pilotage.protocol.text import quoted

Place = tuple[str | int, ...]  # the keys and positions that lead to a value


class BadFile(ValueError):
    """A workload file that cannot be used. The message starts with `FILE:LINE:`, or `FILE:`."""

    @classmethod
    def at(cls, path: Path, line: int | None, cause: object) -> "BadFile":
        return cls(f"{path}:{line}: {cause}" if line else f"{path}: {cause}")


class Malformed(Exception):
    """A parser's refusal. Lines count from 1."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


def near(text: str, line: int, column: int) -> str:
    """The end of a syntax error. Its quote shows a tab or a no-break space, which an editor does not."""
    row = "".join(text.split("\n", line)[line - 1 : line]).removesuffix("\r")
    around = row[max(0, column - 30) : column + 20].strip(" ")
    return f" (column {column}, near {quoted(around)})" if around else ""
