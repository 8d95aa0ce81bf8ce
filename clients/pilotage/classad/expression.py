"""A compiled expression, and how it finds attributes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pilotage.classad.values import ERROR, UNDEFINED, Value

MAX_STEPS = 20_000  # of one evaluation: about 5 ms. Past it the value is `error`

Ad = Mapping[str, Value]  # by lower-case name; a value may be an `Expression`
Closure = Callable[[Ad, Ad, "Meter"], Value]

_ABSENT = object()


class _Exhausted(Exception):
    pass


class Meter:
    """Counts the steps of all evaluations that share it, so that a caller can ration its own work."""

    __slots__ = ("limit", "open", "spent")

    def __init__(self) -> None:
        self.spent = self.limit = 0
        self.open: list[tuple[int, str]] = []  # the attributes being evaluated

    def charge(self, steps: int) -> None:
        self.spent += steps
        if self.spent > self.limit:
            raise _Exhausted


@dataclass(frozen=True, slots=True, eq=False)
class Expression:
    """`reads` holds the name of each attribute in the text, in either ad. `size` is in steps."""

    text: str
    closure: Closure
    size: int
    reads: frozenset[str]
    parse_steps: int

    def evaluate(self, my: Ad, target: Ad, meter: Meter | None = None) -> Value:
        meter = meter or Meter()
        meter.limit = meter.spent + MAX_STEPS
        meter.spent += self.size
        try:
            return self.closure(my, target, meter)
        except (_Exhausted, RecursionError):
            meter.open.clear()
            return ERROR


def reference(scope: str, name: str) -> Closure:
    """An unscoped name is looked up in MY, then TARGET. The other ad's expressions see the roles swapped."""

    def in_my(my: Ad, target: Ad, meter: Meter) -> Value:
        value = my.get(name, UNDEFINED)
        return _expand(value, name, my, target, meter) if type(value) is Expression else value

    def in_target(my: Ad, target: Ad, meter: Meter) -> Value:
        value = target.get(name, UNDEFINED)
        return _expand(value, name, target, my, meter) if type(value) is Expression else value

    def in_either(my: Ad, target: Ad, meter: Meter) -> Value:
        value = my.get(name, _ABSENT)
        if value is _ABSENT:
            value, my, target = target.get(name, UNDEFINED), target, my
        return _expand(value, name, my, target, meter) if type(value) is Expression else value

    return {"my": in_my, "target": in_target, "": in_either}[scope]


def _expand(expression: Expression, name: str, my: Ad, target: Ad, meter: Meter) -> Value:
    if (id(my), name) in meter.open:
        return UNDEFINED  # a cycle
    meter.charge(expression.size + 2)
    meter.open.append((id(my), name))
    value = expression.closure(my, target, meter)
    meter.open.pop()
    return value
