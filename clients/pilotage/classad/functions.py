"""The functions by name, and what a call costs."""

import math
import operator
from collections.abc import Callable

from pilotage.classad import numbers, strings
from pilotage.classad.expression import Ad, Closure, Meter
from pilotage.classad.operators import BINARY, identical
from pilotage.classad.strings import on_strings, on_text
from pilotage.classad.values import ERROR, MAX_STRING_LENGTH, UNDEFINED, Value, lower, upper

LEFT_OUT = frozenset(
    """abstime allcompare anycompare argstolist countmatches currenttime daytime debug dictionary
    environmentv1tov2 envv1tov2 eval evalineachcontext formattime getdayofmonth getdayofweek
    getdayofyear getdays gethours getminutes getmonth getseconds getyear interval isabstime
    isclassad isreltime listtoargs mergeenvironment random regexps reltime replace replaceall
    splitslotname splittime splitusername time timezoneoffset unparse unresolved userhome usermap""".split()  # noqa: SIM905
)


def _size(value: Value) -> Value:
    if type(value) in (str, tuple):
        return len(value.encode() if type(value) is str else value)
    return UNDEFINED if value is UNDEFINED else ERROR


def _member(item: Value, items: Value) -> Value:
    if item is UNDEFINED or items is UNDEFINED:
        return UNDEFINED
    if item is ERROR or type(item) is tuple or type(items) is not tuple:
        return ERROR
    if type(item) is str:
        return lower(item) in (lower(other) for other in items if type(other) is str)
    equal = BINARY["=="]
    return any(equal(item, other) is True for other in items)


def _identical_member(item: Value, items: Value) -> Value:
    if items is UNDEFINED:
        return UNDEFINED
    if type(item) is tuple or type(items) is not tuple:
        return ERROR
    return any(identical(item, other) is True for other in items)


def _version_test(test: Callable[[int, int], bool]) -> Callable[[Value, Value], Value]:
    return strings.comparing(lambda left, right: test(strings.version_order(left, right), 0))


def _version_in_range(version: Value, lowest: Value, highest: Value) -> Value:
    if lowest is UNDEFINED or highest is UNDEFINED:
        return UNDEFINED
    tests = (_version_test(operator.le)(*pair) for pair in ((lowest, version), (version, highest)))
    return ERROR if version is UNDEFINED or ERROR in (results := list(tests)) else all(results)


def _is(kind: type) -> Callable[[Value], bool]:
    return lambda value: type(value) is kind


_ONE, _TWO, _ONE_OR_TWO, _TWO_OR_THREE = range(1, 2), range(2, 3), range(1, 3), range(2, 4)
_ANY = range(2**16)

# With how many arguments each takes. Another count gives `error`, as in HTCondor.
FUNCTIONS: dict[str, tuple[range, Callable[..., Value]]] = {
    "isundefined": (_ONE, lambda value: value is UNDEFINED),
    "iserror": (_ONE, lambda value: value is ERROR),
    "isstring": (_ONE, _is(str)),
    "isinteger": (_ONE, _is(int)),
    "isreal": (_ONE, _is(float)),
    "isboolean": (_ONE, _is(bool)),
    "islist": (_ONE, _is(tuple)),
    "int": (_ONE, numbers.integer),
    "real": (_ONE, numbers.real),
    "bool": (_ONE, numbers.boolean),
    "string": (_ONE, on_text(str)),
    "floor": (_ONE, numbers.rounding(math.floor)),
    "ceil": (_ONE, numbers.rounding(math.ceil)),
    "ceiling": (_ONE, numbers.rounding(math.ceil)),
    "round": (_ONE, numbers.rounding(round)),
    "pow": (_TWO, numbers.power),
    "quantize": (_TWO, numbers.quantize),
    "sum": (_ONE, numbers.over_list(numbers.total)),
    "avg": (_ONE, numbers.over_list(numbers.mean)),
    "min": (_ONE, numbers.over_list(numbers.extreme(min))),
    "max": (_ONE, numbers.over_list(numbers.extreme(max))),
    "size": (_ONE, _size),
    "member": (_TWO, _member),
    "identicalmember": (_TWO, _identical_member),
    "strcat": (_ANY, on_text(lambda *texts: "".join(texts))),
    "join": (_ANY[1:], strings.join),
    "toupper": (_ONE, on_text(upper)),
    "tolower": (_ONE, on_text(lower)),
    "substr": (_TWO_OR_THREE, strings.substring),
    "split": (_ONE_OR_TWO, on_strings(strings.split, undefined=ERROR)),
    "strcmp": (_TWO, strings.comparing(strings.byte_order)),
    "stricmp": (_TWO, strings.comparing(lambda left, right: strings.byte_order(lower(left), lower(right)))),
    "versioncmp": (_TWO, strings.comparing(strings.version_order)),
    **{
        f"version{name}": (_TWO, _version_test(getattr(operator, name)))
        for name in ("lt", "le", "gt", "ge", "eq")
    },
    "version_in_range": (range(3, 4), _version_in_range),
    "stringlistsize": (
        _ONE_OR_TWO,
        on_strings(lambda *given: len(strings.items_of(*given)), undefined=ERROR),
    ),
    "stringlistsum": (_ONE_OR_TWO, strings.of_numbers(sum, 0.0)),
    "stringlistavg": (_ONE_OR_TWO, strings.of_numbers(lambda values: sum(values) / len(values), 0.0)),
    "stringlistmin": (_ONE_OR_TWO, strings.of_numbers(min, UNDEFINED)),
    "stringlistmax": (_ONE_OR_TWO, strings.of_numbers(max, UNDEFINED)),
    "stringlistmember": (_TWO_OR_THREE, strings.of_string_list(subset=False)),
    "stringlistimember": (_TWO_OR_THREE, strings.of_string_list(subset=False, fold=lower)),
    "stringlistsubsetmatch": (_TWO_OR_THREE, strings.of_string_list(subset=True)),
    "stringlistisubsetmatch": (_TWO_OR_THREE, strings.of_string_list(subset=True, fold=lower)),
    "stringlistsintersect": (_TWO_OR_THREE, on_strings(strings.intersect)),
    "regexp": (_TWO_OR_THREE, on_strings(strings.regexp)),
    "regexpmember": (_TWO_OR_THREE, strings.regexp_member),
    "stringlist_regexpmember": (range(2, 5), on_strings(strings.regexp_item, undefined=ERROR)),
}


def call(name: str, arguments: list[Closure]) -> Closure:
    counts, function = FUNCTIONS[name]
    searches = "regexp" in name

    def evaluate(my: Ad, target: Ad, meter: Meter) -> Value:
        values = _paid_for(arguments, my, target, meter)
        if searches and type(values[0]) is str:
            meter.charge(strings.search_steps(values[0], _weight(values[1])))
        result = function(*values)
        return ERROR if type(result) is str and len(result) > MAX_STRING_LENGTH else result

    return evaluate if len(arguments) in counts else lambda my, target, meter: ERROR


def list_of(items: list[Closure]) -> Closure:
    return lambda my, target, meter: tuple(_paid_for(items, my, target, meter))


def _paid_for(parts: list[Closure], my: Ad, target: Ad, meter: Meter) -> list[Value]:
    """One at a time, since weighing a long list is itself work."""
    values = []
    for part in parts:
        values.append(value := part(my, target, meter))
        meter.charge(2 + _weight(value))
    return values


def _weight(value: Value) -> int:
    if type(value) is tuple:
        return len(value) + sum(map(_weight, value))
    return len(value) >> 2 if type(value) is str else 0
