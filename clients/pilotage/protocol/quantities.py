"""Sizes and times as people write them."""

import math
import re
from datetime import datetime, time, timedelta

from pilotage.protocol.text import quoted

_NUMBER = r"([0-9]{1,12}(?:\.[0-9]{1,9})?)"
_SIZE = re.compile(rf"{_NUMBER} *(?:([kmgt])(?:i?b)?)?")
_SPAN = re.compile(rf"{_NUMBER} *(ms|min|[smhd]) *")
_CLOCK = re.compile(r"(?:([0-9]{1,4})-)?([0-9]{1,4}):([0-5][0-9]):([0-5][0-9])")
_MEBIBYTES = {"k": 1 / 1024, "m": 1, None: 1, "g": 1024, "t": 1024**2}
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def mebibytes(size: str) -> int:
    """`512`, `512M`, `1.5G` or `2GiB`, rounded up."""
    match = _SIZE.fullmatch(size.strip().lower())
    if not match:
        raise ValueError(f"{quoted(size)} is not a size such as 512M or 2G")
    return math.ceil(float(match[1]) * _MEBIBYTES[match[2]])


def seconds(span: str) -> float:
    """`30`, `90m`, `1h30m`, or Slurm's `1-12:00:00`."""
    text = span.strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if clock := _CLOCK.fullmatch(text):
        return float(
            sum(int(n) * unit for n, unit in zip(clock.groups("0"), (86400, 3600, 60, 1), strict=True))
        )
    if not 0 < len(text) < 64 or _SPAN.sub("", text):
        raise ValueError(f"{quoted(span)} is not a time such as 30s, 90m, 1h30m or 01:30:00")
    return sum(float(number) * _SECONDS[unit] for number, unit in _SPAN.findall(text))


def moment(when: str, start: float) -> float:
    """The Unix time of `2027-03-01 08:00` (local, unless it has a zone), or of the first `08:00` or
    `+2h` after `start`."""
    text = when.strip().upper()
    try:
        if re.fullmatch(r"@?[0-9]{10}(\.[0-9]+)?", text):
            return float(text.lstrip("@"))
        if text == "NOW" or re.fullmatch(r"\+.+|[0-9].*[SMHD]", text):
            return start + seconds(text.replace("NOW", "0").lstrip("+"))
        if re.fullmatch(r"[0-9]{1,2}(:[0-9]{2}){1,2}", text):
            hour = time.fromisoformat(text.zfill(5 if len(text) < 6 else 8))
            same_day = datetime.combine(datetime.fromtimestamp(start), hour)
            return (same_day + timedelta(days=same_day.timestamp() <= start)).timestamp()
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"{quoted(when)} is not a time such as '2027-03-01 08:00', 08:00 or +2h") from None
