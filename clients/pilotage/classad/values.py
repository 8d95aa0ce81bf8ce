"""ClassAd values as Python values: `bool`, `int`, `float`, `str`, `tuple` for a list, and two more."""

import enum
import math
from collections.abc import Callable
from typing import Any

from pilotage.protocol.text import quoted

MAX_STRING_LENGTH = 2**16
MAX_LIST_DEPTH = 16


class Special(enum.Enum):
    UNDEFINED = "undefined"
    ERROR = "error"


UNDEFINED, ERROR = Special.UNDEFINED, Special.ERROR

Value = Any  # every operator takes every type, so a union would only be cast away
NUMBERS = frozenset({bool, int, float})

_ESCAPES = {code: f"\\{code:03o}" for code in (*range(32), 127)} | {
    ord(character): f"\\{name}" for character, name in zip('\\"\a\b\f\n\r\t\v', '\\"abfnrtv', strict=True)
}


def wrapped(number: int) -> int:
    """Integers have 64 bits."""
    return number if -(2**63) <= number < 2**63 else (number + 2**63) % 2**64 - 2**63


def lower(text: str) -> str:
    """As in HTCondor, only ASCII letters have a case."""
    return text.lower() if text.isascii() else text.encode().lower().decode()


def upper(text: str) -> str:
    return text.upper() if text.isascii() else text.encode().upper().decode()


def holds(value: Value) -> bool:
    """Whether a requirement with this value is met."""
    return value is True or (type(value) in NUMBERS and value != 0)


def from_json(value: object, depth: int = 0) -> Value:
    match value:
        case None:
            return UNDEFINED
        case list() | tuple() if depth < MAX_LIST_DEPTH:
            return tuple(from_json(item, depth + 1) for item in value)
        case bool():
            return value
        case float() if math.isfinite(value):
            return value
        case int() if wrapped(value) == value:
            return value
        case str() if len(value) <= MAX_STRING_LENGTH:
            return value
    raise ValueError(
        f"{quoted(value)} is not null, a boolean, a 64-bit number, a string of up to 64 KiB, or a list"
    )


def literal(value: Value, real: Callable[[float], str] = repr) -> str:
    """Text that evaluates to the value."""
    match value:
        case Special():
            return str(value.value)
        case bool():
            return "true" if value else "false"
        case float() if not math.isfinite(value):
            return f'real("{"NaN" if math.isnan(value) else str(value).upper()}")'
        case float():
            return real(value)
        case str():
            return f'"{value.translate(_ESCAPES)}"'
        case tuple():
            return "{ " + ",".join(literal(item, real) for item in value) + " }"
    return str(value)


def as_text(value: Value) -> str:
    """What `string()` gives."""
    return (
        value if type(value) is str else literal(value, lambda real: f"{real:.15E}" if real else repr(real))
    )
