"""Whatever they are given, our parsers give a result that reads back, or a short and printable refusal."""

import json
from contextlib import contextmanager

from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from pilotage.classad import BadExpression, attribute, compiled, literal
from pilotage.classad.functions import FUNCTIONS
from pilotage.formats import pmc_file
from pilotage.formats.errors import Malformed
from pilotage.protocol import hostlist
from pilotage.protocol.idset import IdSet
from pilotage.protocol.problems import Invalid
from pilotage.protocol.resources import R, Resources
from pilotage.protocol.validation import validate
from pilotage.protocol.workload import WorkloadSpec
from tests.rig.fuzzing import examples, spoiled, texts

NUMBERS = ["0", "1", "7", "09", "10", "4294967294", "4294967295"]
AN_R, A_WORKLOAD = TypeAdapter(R), TypeAdapter(WorkloadSpec)


@contextmanager
def cleanly(*refusals):
    """Python's own ValueErrors, as from `int`, are no refusal of ours."""
    try:
        yield
    except refusals as error:
        assert str(error).isprintable() and len(str(error)) < 4000, ascii(error)
        assert not isinstance(error, UnicodeError)
        assert not any(words in str(error) for words in ("invalid literal", "string conversion", "unpack"))


@examples(300)
@given(texts(*NUMBERS, *"--,,[] "), st.sampled_from([IdSet.parse, IdSet.parse_typed]))
def test_idsets(text, parse):
    ids = IdSet()
    with cleanly(ValueError):
        ids = parse(text)
    assert IdSet.parse(str(ids)) == ids


@examples(300)
@given(texts(*NUMBERS, *"n.-,,[] ", "[1-3]", "[08-11,2]"))
def test_hostlists(text):
    hosts = []
    with cleanly(ValueError):
        hosts = hostlist.expand(text, most=1000)
    assert hostlist.expand(hostlist.compress(hosts)) == hosts
    assert set(hostlist.expand(hostlist.summarise(hosts))) == set(hosts)


ENTRIES = [
    {"rank": "0-2", "children": {"core": "0-3"}},
    {"rank": "2,5", "children": {"core": "4", "gpu": "0"}},
]
EXECUTION = {"R_lite": ENTRIES, "nodelist": ["n[0-2]", "g"], "properties": {"ssd": "1"}, "nslots": 1}


@examples(300)
@given(spoiled({"version": 1, "execution": EXECUTION | {"starttime": 1.0, "expiration": 2.0}}))
def test_resource_sets(document):
    resources = Resources()
    with cleanly(Invalid, ValueError):
        resources = Resources.decode(validate(AN_R, json.dumps(document).encode()))
    assert Resources.decode(resources.encode()) == resources


OPERANDS = st.sampled_from(
    [
        *[
            "0",
            "-1",
            "2",
            "64",
            "400",
            "9223372036854775807",
            "(-9223372036854775807 - 1)",
            "0.5",
            "1e308",
            "-1e308",
        ],
        *[
            'real("NaN")',
            'real("INF")',
            "true",
            "undefined",
            "error",
            "A",
            "TARGET.B",
            "{}",
            '{1, "a", {2.5}}',
        ],
        *['""', '"a, b"', '"1e999"', '"²"', '"("', '"\\\\9"', '"i"', '"<"', '"1.2-x"', f'"{"9" * 5000}"'],
    ]
)
OPERATORS = st.sampled_from([*"+-*/%&|^<", "<<", ">>", ">>>", ">=", "==", "=?=", "=!=", "&&", "||", "?:"])
EXPRESSIONS = st.recursive(
    OPERANDS,
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, OPERATORS, inner),
        st.builds(
            "{}({})".format,
            st.sampled_from([*sorted(FUNCTIONS), *"-!~"]),
            st.lists(inner, max_size=4).map(", ".join),
        ),
        st.builds("({})[{}]".format, inner, inner),
    ),
    max_leaves=5,
)


@examples(600)
@given(EXPRESSIONS | texts(*"()[]{},.?:!-*\"'\\ 1aE", "&&", "MY", "size", "/*", "0x", "\\0", "\\777"))
def test_classads(text):
    with cleanly(BadExpression):
        value = compiled(text).evaluate({"a": attribute("B + 1")}, {"b": attribute("A")})
        assert literal(value).encode()


WORDS = [
    "a",
    "b",
    "-m",
    "-c",
    "-t",
    "-p",
    "-f",
    "-F",
    "V=f",
    "1",
    "1e999",
    "-3",
    "2G",
    '"',
    "'",
    "\\",
    "\r",
    "\t",
]
LINES = st.builds(
    "{} {}".format,
    st.sampled_from(["TASK a", "TASK b", "TASK", "EDGE", "#@ 1 t", "#pilotage runtime", "#", ""]),
    texts(*(f"{word} " for word in WORDS), "a", "b", most=6),
)


@examples(300)
@given(st.lists(LINES, max_size=4).map("\n".join))
def test_pmc_dags(text):
    """The service takes whatever the reader does. A file, being UTF-8, holds no surrogate."""
    with cleanly(Malformed):
        workload = pmc_file.parse(text.encode(errors="replace").decode())
        assert validate(A_WORKLOAD, json.dumps(workload).encode())
