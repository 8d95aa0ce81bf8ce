import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_ID
from tests.protocol.vectors import cases, label
from tests.rig.fold import ids

# Flux wraps these at 32 bits, and so acts on the wrong rank.
REFUSED_UNLIKE_FLUX = {"4294967296", "4294967296-4294967299", "1,4294967298", "1-4294967298", "5-4294967297"}

id_sets = st.sets(st.integers(0, 40) | st.integers(2**16 - 5, 2**16 + 5) | st.integers(MAX_ID - 5, MAX_ID))


@pytest.mark.parametrize("case", cases("idset", "decode"), ids=label)
def test_reads_as_flux_does(case):
    if not case["ok"] or case["input"] in REFUSED_UNLIKE_FLUX:
        with pytest.raises(ValueError):
            IdSet.parse(case["input"])
        return
    parsed = IdSet.parse(case["input"])
    assert (str(parsed), len(parsed)) == (case["canonical"], case["count"])
    assert IdSet.parse(case["bracketed"]) == parsed
    if "ids" in case:
        assert list(parsed) == case["ids"]


def test_writes_as_flux_does():
    for case in cases("idset", "encode"):
        assert str(IdSet(case["ids"])) == case["canonical"]


def test_set_algebra_agrees_with_flux():
    for case in cases("idset", "algebra"):
        a, b = IdSet.parse(case["a"]), IdSet.parse(case["b"])
        expected = [case[key] for key in ("union", "intersection", "a_minus_b", "b_minus_a", "equal")]
        assert [str(a | b), str(a & b), str(a - b), str(b - a), a == b] == expected


@given(id_sets)
def test_round_trip(members):
    text = str(IdSet(members))
    assert ids(text) == set(IdSet.parse(text)) == members


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 9))), st.sampled_from([",", ", ", " , "]))
def test_typed_ranges_may_overlap_in_any_order(ranges, comma):
    elements = [f"{first}-{first + length}" for first, length in ranges]
    assert set(IdSet.parse_typed(comma.join(elements))) == ids(",".join(elements))


@pytest.mark.parametrize("parse", [IdSet.parse, IdSet.parse_typed])
@pytest.mark.parametrize("text", ["0-4000000000", "4294967295", "7-3", "1-", "-1", "1 2", "[1", "\u0663"])
def test_a_refusal_names_the_value(parse, text):
    with pytest.raises(ValueError) as refusal:
        parse(text)
    assert text in str(refusal.value)


def test_overlap_counts_once_towards_the_limit():
    assert len(IdSet.parse_typed("0-9,0-9,3-5", most=10)) == 10
    with pytest.raises(ValueError, match="more than 10"):
        IdSet.parse_typed("0-9,3-10", most=10)
