"""What the formats share: places in a document, and errors."""

from pathlib import Path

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
