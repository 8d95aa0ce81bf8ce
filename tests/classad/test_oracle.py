"""The evaluator against HTCondor's own, on seeded random expressions."""

import os
import random

import pytest

from pilotage.classad import ERROR, UNDEFINED, attribute, compiled
from pilotage.classad.functions import FUNCTIONS

os.environ["CONDOR_CONFIG"] = "ONLY_ENV"
pytest.importorskip("htcondor2")  # importing it gives classad2 the language that the negotiator speaks
classad2 = pytest.importorskip("classad2")

MY = {"A": "3", "B": "TARGET.C + 1", "S": '"kit, desy"', "L": "{1, 2.5, A}", "Loop": "Loop", "Both": "1"}
TARGET = {"C": "7", "D": "Both * 2.0", "Both": "2", "T": '"KIT"', "Back": "TARGET.A > 2"}
NUMBERS = [
    "0",
    "1",
    "2",
    "3",
    "7",
    "64",
    "1000000007",
    "0.0",
    "0.5",
    "2.5",
    "1e3",
    "A",
    "B",
    "C",
    "D",
    "MY.Both",
]
STRINGS = [
    '""',
    '"a"',
    '"A"',
    '"b,a"',
    '"1.9"',
    '"1.10"',
    '"2, 3.5"',
    '"12"',
    '"a,,b c"',
    '"true"',
    "S",
    "TARGET.T",
]
OTHERS = [
    "true",
    "false",
    "undefined",
    "error",
    "Nope",
    "MY.C",
    "Back",
    "Loop",
    "{}",
    "{1, 2}",
    '{"a", undefined}',
    "L",
]
BINARY = "|| && | ^ & == != =?= =!= is isnt < <= > >= << >> >>> + - * / %".split()  # noqa: SIM905
# HTCondor writes a list's text, not its values, and leaves the size of an order's result open.
WRITES_LISTS = ("str", "to", "join", "version")
ORDERS = ("strcmp", "stricmp", "versioncmp")


def expression(chance, depth):
    if depth == 0 or chance.random() < 0.1:
        return chance.choice(chance.choice([NUMBERS, NUMBERS, STRINGS, OTHERS]))
    parts = [expression(chance, depth - 1) for _ in range(3)]
    form = chance.random()
    if form < 0.45:
        text = f"{parts[0]} {chance.choice(BINARY)} {parts[1]}"
    elif form < 0.55:
        text = f"{chance.choice('-+!~')}({parts[0]})"
    elif form < 0.62:
        text = chance.choice(["{} ? {} : {}", "ifThenElse({}, {}, {})", "({})[{}]", "{} ?: ({})"]).format(
            *parts
        )
    else:
        return call(chance, parts)
    return f"({text})" if chance.random() < 0.5 else text


def call(chance, parts):
    name = chance.choice(sorted(FUNCTIONS))
    count = chance.choice(FUNCTIONS[name][0][:3])
    if name.startswith(WRITES_LISTS) or "regexp" in name:
        parts = [chance.choice(STRINGS * 3 + NUMBERS[:9] + OTHERS[:4]) for _ in range(4)]
    if "regexp" in name:
        parts[2:] = [chance.choice(['"i"', '","']), '"i"']
    text = f"{name}({', '.join(parts[:count])})"
    return f"({text} < 0)" if name in ORDERS else text


def theirs(text):
    my, target = (classad2.ClassAd({k: classad2.ExprTree(v) for k, v in ad.items()}) for ad in (MY, TARGET))

    def convert(value):
        if isinstance(value, classad2.ExprTree):
            return convert(value.eval(my, target))
        if isinstance(value, list):
            return tuple(map(convert, value))
        if isinstance(value, classad2.Value):
            return UNDEFINED if value is classad2.Value.Undefined else ERROR
        return value

    return convert(classad2.ExprTree(text))


@pytest.mark.parametrize("seed", range(int(os.environ.get("PILOTAGE_TEST_SEEDS", "10"))))
def test_random_expressions(seed):
    chance = random.Random(seed)
    my, target = ({name.lower(): attribute(text) for name, text in ad.items()} for ad in (MY, TARGET))
    differences = []
    for _ in range(1000):
        text = expression(chance, chance.randint(1, 3))
        ours, expected = compiled(text).evaluate(my, target), theirs(text)
        if repr(ours) != repr(expected) and not (isinstance(ours, tuple) and isinstance(expected, tuple)):
            differences.append((text, ours, expected))
    assert not sorted(differences, key=lambda difference: len(difference[0]))
