"""The operators. In the strict ones, error beats undefined, and undefined beats a wrong type."""

import math
import operator
from collections.abc import Callable

from pilotage.classad.expression import Ad, Closure, Meter
from pilotage.classad.values import ERROR, NUMBERS, UNDEFINED, Value, lower, wrapped

Binary = Callable[[Value, Value], Value]

_ORDERS: dict[str, Binary] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_EXACT: dict[str, Binary] = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def _mismatch(left: Value, right: Value) -> Value:
    if left is ERROR or right is ERROR:
        return ERROR
    return UNDEFINED if left is UNDEFINED or right is UNDEFINED else ERROR


def _comparison(compare: Binary) -> Binary:
    def apply(left: Value, right: Value) -> Value:
        kind, other = type(left), type(right)
        if kind in NUMBERS and other in NUMBERS:
            return compare(left, right) if kind is other else compare(*_alike(left, right))
        if kind is str and other is str:
            return compare(lower(left), lower(right))
        return _mismatch(left, right)

    return apply


def _alike(left: Value, right: Value) -> tuple[Value, Value]:
    return (float(left), float(right)) if float in (type(left), type(right)) else (left, right)


def _arithmetic(on_integers: Binary, on_reals: Binary | None) -> Binary:
    def apply(left: Value, right: Value) -> Value:
        kind, other = type(left), type(right)
        if kind not in NUMBERS or other not in NUMBERS:
            return _mismatch(left, right)
        if kind is float or other is float:
            result = on_reals(left, right) if on_reals else ERROR
            return ERROR if result == math.inf else result
        result = on_integers(left, right)
        return result if result is ERROR else wrapped(result)

    return apply


def _quotient(left: int, right: int) -> Value:
    if not right:
        return ERROR
    quotient = abs(left) // abs(right)
    return min(quotient, 2**63 - 1) if (left < 0) == (right < 0) else -quotient


def _remainder(left: int, right: int) -> Value:
    if not right:
        return ERROR
    return -(-left % abs(right)) if left < 0 else left % abs(right)


def _ratio(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _bitwise(on_integers: Binary) -> Binary:
    def apply(left: Value, right: Value) -> Value:
        if type(left) is int and type(right) is int:
            return wrapped(on_integers(left, right))
        return _mismatch(left, right)

    return apply


def identical(left: Value, right: Value) -> Value:
    if type(left) is not type(right):
        return False
    return ERROR if type(left) is tuple else left == right


def _not_identical(left: Value, right: Value) -> Value:
    return ERROR if (same := identical(left, right)) is ERROR else not same


def subscript(items: Value, index: Value) -> Value:
    if type(items) is tuple and type(index) is int:
        return items[index] if 0 <= index < len(items) else ERROR
    return _mismatch(items, index)


BINARY: dict[str, Binary] = {
    **{symbol: _comparison(compare) for symbol, compare in _ORDERS.items()},
    "=?=": identical,
    "is": identical,
    "=!=": _not_identical,
    "isnt": _not_identical,
    **{symbol: _arithmetic(apply, apply) for symbol, apply in _EXACT.items()},
    "/": _arithmetic(_quotient, _ratio),
    "%": _arithmetic(_remainder, None),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda bits, by: bits << (by & 63)),
    ">>": _bitwise(lambda bits, by: bits >> (by & 63 if bits >= 0 else min(max(by, 0), 63))),
    ">>>": _bitwise(
        lambda bits, by: bits >> (by & 63) if bits >= 0 else (bits % 2**64 >> 1) >> (by - 1 & 63)
    ),
    "[": subscript,
}


def _unary(types: set[type], apply: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda value: apply(value) if type(value) in types else _mismatch(value, None)


UNARY: dict[str, Callable[[Value], Value]] = {
    "-": _unary({int, float}, lambda number: -number if type(number) is float else wrapped(-number)),
    "+": _unary({int, float}, lambda number: number),
    "~": _unary({int}, operator.invert),
    "!": _unary({bool, int, float}, operator.not_),
}


def binary(symbol: str, left: Closure, right: Closure) -> Closure:
    apply = BINARY[symbol]
    exact = _ORDERS.get(symbol) or _EXACT.get(symbol, apply)  # for two integers

    def general(my: Ad, target: Ad, meter: Meter) -> Value:
        return apply(left(my, target, meter), right(my, target, meter))

    def ordering(my: Ad, target: Ad, meter: Meter) -> Value:
        first, second = left(my, target, meter), right(my, target, meter)
        if type(first) is int is type(second):  # most of what requirements do
            return exact(first, second)
        if type(first) is str is type(second) and (length := len(first) + len(second)) > 256:
            meter.charge(length >> 6)
        return apply(first, second)

    def arithmetic(my: Ad, target: Ad, meter: Meter) -> Value:
        first, second = left(my, target, meter), right(my, target, meter)
        if type(first) is int is type(second) and -(2**63) <= (result := exact(first, second)) < 2**63:
            return result  # most of what ranks do
        return apply(first, second)

    return ordering if symbol in _ORDERS else arithmetic if symbol in _EXACT else general


def logical(deciding: bool, operands: list[Closure]) -> Closure:
    """`||` if true decides it, else `&&`. It goes left to right, and stops at an error."""
    other = not deciding

    def evaluate(my: Ad, target: Ad, meter: Meter) -> Value:
        result: Value = other
        for operand in operands:
            value = operand(my, target, meter)
            if value is other:
                continue
            if value is UNDEFINED:
                result = UNDEFINED
            elif type(value) not in NUMBERS:
                return ERROR
            elif bool(value) is deciding:
                return deciding
        return result

    return evaluate


def conditional(condition: Closure, then: Closure, otherwise: Closure) -> Closure:
    def evaluate(my: Ad, target: Ad, meter: Meter) -> Value:
        value = condition(my, target, meter)
        if type(value) in NUMBERS:
            return (then if value else otherwise)(my, target, meter)
        return UNDEFINED if value is UNDEFINED else ERROR

    return evaluate


def default(first: Closure, otherwise: Closure) -> Closure:
    def evaluate(my: Ad, target: Ad, meter: Meter) -> Value:
        value = first(my, target, meter)
        return otherwise(my, target, meter) if value is UNDEFINED else value

    return evaluate
