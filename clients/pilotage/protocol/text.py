"""Wording that error messages share."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def clipped(text: str, width: int = 120) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def quoted(value: object) -> str:
    """A user's value as it may stand in a message: short, with control characters escaped."""
    return repr(clipped(value)) if isinstance(value, str) else clipped(repr(value))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(text: str) -> str:
    """The text with whatever a terminal would act on written as an escape."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def nearest(word: str, known: Sequence[str]) -> str:
    """A hint to add to a message about an unknown word."""
    import difflib

    close = difflib.get_close_matches(word[:255].lower(), known, n=1)
    return f" (did you mean {quoted(close[0])}?)" if close else ""


def utc(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
