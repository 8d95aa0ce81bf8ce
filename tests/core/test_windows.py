"""Maintenance windows."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilotage.protocol.problems import Invalid
from pilotage.protocol.requests import Drain, Undrain
from pilotage_service.core.nodes import verbs
from tests.rig.core import ADMIN
from tests.rig.pilot_bench import PilotBench


@pytest.fixture
def bench():
    bench = PilotBench()
    bench.join("a")
    return bench


def drain(bench, targets="a", **body):
    reply = bench.call(verbs.drain, ADMIN, Drain(targets=targets, **body))
    bench.commit()
    return reply["changed"]


def test_only_units_that_end_before_a_window_start_and_the_rest_run_after_it(bench):
    drain(bench, at=100.0, until=200.0)
    short, long = bench.submit({"runtime": 50}, {"runtime": 150}).units
    assert (short.state, long.state) == ("placed", "ready")
    assert "would overlap a maintenance window on the nodes that fit: a" in bench.reason(long)
    bench.end(short)
    bench.wait(199)
    assert long.state == "ready"
    bench.wait(2)
    assert long.state == "placed"
    assert [row.action for row in bench.stored.history.values()] == ["plan", "drain", "undrain"]


def test_a_multi_node_unit_may_span_nodes_with_and_without_a_window(bench):
    bench.join("b")
    drain(bench, at=100.0)
    assert bench.submit({"nodes": 2, "runtime": 50}).units[0].state == "placed"


def test_a_repair_neither_calls_off_a_window_nor_ends_with_it(bench):
    drain(bench, at=10.0, until=20.0)
    drain(bench, reason="fan")
    bench.call(verbs.undrain, ADMIN, Undrain(targets="a"))
    bench.wait(11)
    assert not bench.state.announced.up
    drain(bench, reason="fan again")
    bench.wait(20)
    assert [hold.reason for hold in bench.stored.holds.values()] == ["fan again"]


def test_a_window_that_is_called_off_frees_the_node_at_once(bench):
    assert [drain(bench, at=10.0), drain(bench, at=10.0)] == ["0", ""]
    [unit] = bench.submit({"runtime": 50}).units
    bench.call(verbs.undrain, ADMIN, Undrain(targets="a", windows=True))
    bench.commit()
    assert (unit.state, bench.stored.windows) == ("placed", {})


@pytest.mark.parametrize("times", [{"at": 9.0, "until": 8.0}, {"until": 4.0}])
def test_a_window_that_ends_before_it_starts_is_refused(bench, times):
    bench.wait(5)
    with pytest.raises(Invalid, match="until"):
        drain(bench, **times)
    assert not bench.commit()


@given(
    st.dictionaries(st.tuples(st.sampled_from("xy"), st.integers(1, 12)), st.integers(1, 6), max_size=5),
    st.lists(st.tuples(st.integers(1, 4), st.booleans()), max_size=8),
)
def test_a_node_is_held_exactly_while_a_window_is_open_through_restarts(lengths, steps):
    bench = PilotBench()
    bench.declare("a")
    for (holder, at), length in lengths.items():
        drain(bench, holder=holder, at=float(at), until=float(at + length))
    for seconds, restarts in steps:
        if restarts:
            bench.restart()
        bench.now += seconds - 1
        bench.wait(1)
        assert {holder for _, holder in bench.stored.holds} == {
            holder for (holder, at), length in lengths.items() if at <= bench.now < at + length
        }
