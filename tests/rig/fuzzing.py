"""Seeded fuzzing. PILOTAGE_TEST_FUZZ=20 tries twenty times as many examples."""

import copy
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

EDGES = [
    0,
    -1,
    1,
    2**16,
    2**31,
    2**32 - 1,
    2**63,
    -(2**63) - 1,
    10**400,
    1e308,
    -1e308,
    0.5,
    float("nan"),
    float("inf"),
]
ODD = [
    "",
    " ",
    "\0",
    "\n",
    "\x1b[2J",
    "\ud800",
    "²",
    "٣",
    "é" * 300,
    "../x",
    "/",
    "0-4294967294",
    "a:b",
    "n[1-2]",
    "=",
    "A===",
]
VALUES = st.sampled_from([*EDGES, *ODD, None, True, [], {}, [[]], {"": ""}, {"\0": "1"}]) | st.text(
    max_size=8
)


def examples(count, **more):
    count *= int(os.environ.get("PILOTAGE_TEST_FUZZ", 1))
    return settings(max_examples=count, suppress_health_check=list(HealthCheck), **more)


def texts(*pieces, most=14):
    """Mostly a grammar's own pieces, in any order."""
    odd = st.sampled_from([*ODD, "9" * 19, "9" * 5000]) | st.characters()
    return (
        st.lists(st.sampled_from(pieces), max_size=most)
        .flatmap(
            lambda chosen: (
                st.just(chosen)
                | st.builds(
                    lambda at, one: [*chosen[:at], one, *chosen[at:]], st.integers(0, len(chosen)), odd
                )
            )
        )
        .map("".join)
    )


@st.composite
def spoiled(draw, document):
    """A sound JSON document with up to three parts dropped, repeated or replaced."""
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 3))):
        if not (places := list(_places(document))):
            break
        parent, key = places[draw(st.integers(0, len(places) - 1))]
        match draw(st.sampled_from(["alike", "alike", "alike", "other", "drop", "repeat"])), parent[key]:
            case "drop", _:
                del parent[key]
            case "repeat", value if isinstance(parent, list):
                parent.append(copy.deepcopy(value))
            case "alike", str():
                parent[key] = draw(st.sampled_from(ODD))
            case "alike", int() | float():
                parent[key] = draw(st.sampled_from(EDGES))
            case _:
                parent[key] = copy.deepcopy(draw(VALUES))
    return document


def unstorable(document):
    """The document with each value in turn replaced by one that Postgres, or JSON, cannot hold."""
    for parent, key in list(_places(document := copy.deepcopy(document))):
        sound = parent[key]
        for parent[key] in {str: ["\0"], int: [2**63], float: [float("nan")]}.get(type(sound), ()):
            yield document
        parent[key] = sound


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
