"""Functions that give numbers."""

import math
import re
from collections.abc import Callable
from functools import reduce

from pilotage.classad.operators import BINARY
from pilotage.classad.values import ERROR, NUMBERS, UNDEFINED, Value, lower, wrapped

_LEADING_REAL = re.compile(r"\s*[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|nan)", re.I)


def leading_real(text: str) -> Value:
    """As C's `strtod` reads it."""
    return float(match[0]) if (match := _LEADING_REAL.match(text)) else ERROR


def real(value: Value) -> Value:
    if type(value) is str:
        return leading_real(value)
    return float(value) if type(value) in NUMBERS else UNDEFINED if value is UNDEFINED else ERROR


def integer(value: Value) -> Value:
    if type(value) in (int, bool):
        return int(value)
    return _truncated(number) if type(number := real(value)) is float else number


def _truncated(number: float) -> int:
    return int(number) if abs(number) < 2**63 else -(2**63)


def boolean(value: Value) -> Value:
    if type(value) is str:
        return {"true": True, "false": False}.get(lower(value), UNDEFINED)
    return bool(value) if type(value) in NUMBERS else UNDEFINED if value is UNDEFINED else ERROR


def rounding(way: Callable[[float], int]) -> Callable[[Value], Value]:
    def apply(value: Value) -> Value:
        if type(value) is int:
            return value
        if type(number := real(value)) is not float:
            return ERROR
        return way(number) if abs(number) < 2**63 else _truncated(number)

    return apply


def power(base: Value, exponent: Value) -> Value:
    whole = type(base) is int and type(exponent) is int and exponent >= 0
    base, exponent = real(base), real(exponent)
    if type(base) is not float or type(exponent) is not float:
        return ERROR
    try:
        result = math.pow(base, exponent)
    except (OverflowError, ValueError):
        odd = exponent % 2 == 1
        result = math.nan if base < 0 and exponent % 1 else math.copysign(math.inf, base if odd else 1)
    return _truncated(result + 0.5) if whole else result


def quantize(value: Value, step: Value) -> Value:
    """Up to the first of a list that is large enough, or to a multiple of its last."""
    if type(number := real(value)) is not float:
        return ERROR
    if type(step) is tuple:
        if not step:
            return value
        for item in step:
            if type(size := real(item)) is not float:
                return ERROR
            if size >= number:
                return item
        step = step[-1]
    if type(size := real(step)) is not float:
        return ERROR
    if abs(size) <= 1e-8:
        return value
    if type(value) is int and type(step) is int:
        return wrapped(BINARY["/"](wrapped(value + step - 1), step) * step)
    times = number / size
    return (math.copysign(math.ceil(times), times) if math.isfinite(times) else times) * size


def over_list(combine: Callable[[list[Value]], Value]) -> Callable[[Value], Value]:
    def apply(items: Value) -> Value:
        if type(items) is not tuple:
            return UNDEFINED if items is UNDEFINED else ERROR
        numbers = [item for item in items if item is not UNDEFINED]
        return combine(numbers) if all(type(item) in NUMBERS for item in numbers) else ERROR

    return apply


def total(numbers: list[Value]) -> Value:
    return reduce(BINARY["+"], numbers) if numbers else 0


def mean(numbers: list[Value]) -> Value:
    return BINARY["/"](total(numbers), float(len(numbers))) if numbers else 0


def extreme(choose: Callable[[list[Value]], Value]) -> Callable[[list[Value]], Value]:
    def apply(numbers: list[Value]) -> Value:
        if not numbers:
            return UNDEFINED
        return float(choose(numbers)) if float in map(type, numbers) else choose(numbers)

    return apply
