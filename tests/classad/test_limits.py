"""Bad and hostile expressions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilotage.classad import ERROR, BadExpression, Meter, attribute, clauses, compiled, from_json, literal
from pilotage.classad.expression import MAX_STEPS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Cpus >= ) 4", "syntax error at column 9"),
        ("Cpus >=", "ends too soon at column 8"),
        ('Site = "kit"', "compare with '=='"),
        ("1 + membr(1, {1})", r"unknown function membr \(did you mean 'member'\?\) at column 5"),
        ("random(3)", "random is not supported"),
        ("CurrentTime > 3", "CurrentTime is not supported"),
        ("TARGET[Name]", "TARGET must be followed"),
        ('regexp("(a)\\\\1", Name)', "RE2 cannot take"),
        ('regexp("' + "\\\\pL{0}" * 50 + '", Name)', "RE2 cannot take"),
        (
            " || ".join(f'regexp("\\\\pL{{5}}{n}", Name)' for n in range(200)),
            "patterns are too large together",
        ),
        ('size("\udcff")', "not UTF-8 at column 7"),
        ("9" * 20, "64 bits"),
        ("!" * 200 + "true", "nested more than 100"),
        ("{" * 200 + "}" * 200, "nested more than 100"),
        ("+".join("1" * 5000), "longer than 8,192"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_refusal(text, message):
    with pytest.raises(BadExpression, match=message):
        compiled(text)


@pytest.mark.parametrize("doubling", ["A{0} + A{0}", "strcat(A{0}, A{0})", "{{A{0}, A{0}}}"])
def test_attributes_that_double_run_out_of_steps(doubling):
    ad = {"a0": 1} | {f"a{n + 1}": attribute(doubling.format(n)) for n in range(60)}
    meter = Meter()
    assert compiled("A60").evaluate(ad, {}, meter) is ERROR
    assert meter.spent < 2 * MAX_STEPS
    assert compiled("isError(A2)").evaluate(ad, {}, meter) is False


@pytest.mark.parametrize("part", ["Many", '"a" == Long', 'Long == "a"', 'regexpMember("a", Empties)'])
def test_large_values_are_paid_for_as_they_are_used(part):
    ad, meter = {"many": (1,) * 15_000, "long": "é" * 30_000, "empties": ("",) * 1000}, Meter()
    assert compiled(f"strcat({','.join([part] * 200)})").evaluate(ad, {}, meter) is ERROR
    assert MAX_STEPS < meter.spent < 2 * MAX_STEPS


def test_a_long_chain_of_attributes_is_an_error_and_no_crash():
    ad = {f"a{n}": attribute(f"A{n + 1}") for n in range(5000)}
    assert compiled("A0").evaluate(ad, {}) is ERROR


def test_a_pattern_that_would_backtrack_gives_its_answer():
    assert compiled('regexp("^(a+)+$", Name)').evaluate({"name": "a" * 200 + "b"}, {}) is False


def test_a_long_list_of_alternatives_is_not_deep():
    text = " || ".join(f"N == {n}" for n in range(500))
    assert compiled(text).evaluate({"n": 499}, {}) is True


def test_clauses():
    assert clauses('(A && (B || C)) && f == "&&" && (D ? E && F : G)') == [
        "A",
        "B || C",
        'f == "&&"',
        "D ? E && F : G",
    ]
    assert clauses("A && B || C") == ["A && B || C"]
    assert clauses("(" * 4000 + "A && size(B)[0] /* && */" + ")" * 4000) == ["A", "size(B)[0]"]


TEXT = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]))
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(1 - 2**63, 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT
)


@given(st.recursive(SCALARS, st.lists, max_leaves=8))
def test_a_literal_reads_back(json):
    assert attribute(literal(from_json(json))) == from_json(json)


@given(
    st.lists(st.sampled_from([*"()[]{},.?:!-*\"'\\ 1aE", "&&", "MY", "size", "/*"]), max_size=12).map("".join)
)
def test_any_text_is_refused_or_evaluates(text):
    try:
        expression = compiled(text)
    except BadExpression as error:
        assert 0 <= error.position <= len(text)
    else:
        assert literal(expression.evaluate({"a": 1}, {})) and clauses(text)
