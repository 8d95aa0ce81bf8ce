"""What the formats share: places in a document, and errors."""

Place = tuple[str | int, ...]  # the keys and positions that lead to a value


class BadFile(ValueError):
    """A workload file that cannot be used. The message starts with `FILE:LINE:`, or `FILE:`."""


class Malformed(Exception):
    """A parser's refusal. Lines count from 1."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line
