import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from pilotage.protocol.resources import R, Resources
from tests.protocol.vectors import cases, label
from tests.rig.api import inventory

SHAPE = TypeAdapter(R)

REFUSED_UNLIKE_FLUX = {
    "no-nodelist",
    "no-core",
    "expiration-before-start",
    "nslots-zero",
    "nslots-negative",
    "property-empty-name",
}


def decode(document):
    return Resources.decode(SHAPE.validate_python(document, strict=True))


def as_an_inventory(document):
    """Without what only a job's R has, and with no hosts written `[]` where Flux writes `[""]`."""
    execution = document["execution"] | {"starttime": 0.0, "expiration": 0.0}
    execution.pop("nslots", None)
    execution["nodelist"] = list(filter(None, execution["nodelist"]))
    return document | {"execution": execution}


def per_rank(resources):
    children = {rank: dict(kind.children) for kind, ranks in resources.hardware.items() for rank in ranks}
    return [
        {
            "rank": rank,
            "host": host,
            **children[rank],
            "properties": sorted(name for name, ranks in resources.properties.items() if rank in ranks),
        }
        for rank, host in resources.hosts.items()
    ]


@pytest.mark.parametrize("case", cases("R", "decode"), ids=label)
def test_reads_as_flux_does(case):
    if not case["ok"] or case["name"] in REFUSED_UNLIKE_FLUX:
        with pytest.raises(ValueError):
            decode(case["input"])
        return
    resources = decode(case["input"])
    assert resources.encode() == as_an_inventory(case["canonical"])
    assert str(resources.ranks) == case["ranks"]
    assert per_rank(resources) == case["per_rank"]


def test_what_flux_writes_is_written_back_unchanged():
    for case in cases("R", "encode"):
        if case["ok"]:
            assert decode(case["R"]).encode() == case["R"]


def test_counts_that_disagree_are_both_named():
    with pytest.raises(ValueError, match=r"2 hosts.*4 ranks"):
        decode(inventory("n[0-1]", "0-3"))


def test_scheduling_is_passed_on():
    scheduling = {"graph": {"nodes": [1, None]}}
    assert decode(inventory("n0", "0") | {"scheduling": scheduling}).encode()["scheduling"] == scheduling


nodes = st.fixed_dictionaries(
    {
        "host": st.sampled_from(["n1", "n2", "n03", "login", "7"]),
        "children": st.sampled_from([{"core": "0"}, {"core": "0-3,8"}, {"core": "0", "gpu": "1,3"}]),
        "properties": st.sets(st.sampled_from(["ssd", "a100@gpu"])),
    }
)


@given(st.dictionaries(st.integers(0, 30), nodes))
def test_round_trip_from_entries_in_any_order(by_rank):
    ranks = sorted(by_rank)
    execution = {
        "R_lite": [{"rank": str(rank), "children": node["children"]} for rank, node in by_rank.items()],
        "nodelist": [by_rank[rank]["host"] for rank in ranks],
        "properties": {
            name: ",".join(str(rank) for rank in ranks if name in by_rank[rank]["properties"])
            for name in ("ssd", "a100@gpu")
        },
    }
    assert per_rank(decode(decode({"version": 1, "execution": execution}).encode())) == [
        {"rank": rank, "host": node["host"], **node["children"], "properties": sorted(node["properties"])}
        for rank, node in sorted(by_rank.items())
    ]
