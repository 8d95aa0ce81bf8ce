"""Dependencies, waits and quarantine, as plain calls."""

import sys
from itertools import count

import pytest

from pilotage.protocol.idset import IdSet
from pilotage.protocol.workload import Selection
from pilotage_service.core.units import control, submission
from pilotage_service.core.units.progress import Waiting
from tests.rig.core import Bench, finished


@pytest.fixture
def bench():
    return Bench()


def states(workload):
    return {unit.name: unit.state for unit in workload.units}


def waiting(workload, *names, until=None):
    return Waiting(workload, control.select(workload, Selection(units=list(names))), until)


def run_out(bench, workload, outcome=lambda unit: "done"):
    while placed := workload.by_state["placed"]:
        unit = workload.units[placed.min()]
        bench.end(unit, outcome(unit))


def test_a_failure_cancels_after_and_frees_after_any(bench):
    bench.join("n")
    workload = bench.submit(
        {"name": "a"},
        {"name": "b", "after": ["a"]},
        {"name": "c", "after": ["b"]},
        {"name": "tidy", "after_any": ["c"]},
    )
    assert states(workload) == {"a": "placed", "b": "waiting", "c": "waiting", "tidy": "waiting"}
    bench.end(workload.named["a"], "failed")
    assert states(workload) == {"a": "failed", "b": "canceled", "c": "canceled", "tidy": "placed"}
    assert workload.named["b"].reason == "its dependency a failed"


def test_after_each_follows_only_the_same_index(bench):
    bench.join("n", cores=8)
    workload = bench.submit({"name": "a", "array": "1-3"}, {"name": "b", "array": "1-3", "after_each": ["a"]})
    bench.end(workload.named["a.1"])
    bench.end(workload.named["a.2"], "failed")
    assert [states(workload)[f"b.{index}"] for index in (1, 2, 3)] == ["placed", "canceled", "waiting"]


def test_a_unit_added_after_its_partner_failed_is_canceled_at_once(bench):
    bench.join("n")
    workload = bench.submit({"name": "a", "array": "1-1"}, {"name": "slow"}, open=True)
    bench.end(workload.named["a.1"], "failed")
    more = [{"name": "b", "command": "true", "array": "1-1", "after_each": ["a"], "after": ["slow"]}]
    finished(bench.call(submission.add, "admin", workload, {"units": more}))
    assert states(workload)["b.1"] == "canceled"


def test_a_retry_revives_what_the_failure_canceled(bench):
    bench.join("n")
    workload = bench.submit({"name": "a"}, {"name": "b", "after": ["a"]})
    bench.end(workload.named["a"], "failed")
    assert workload.state == "failed"
    assert bench.call(control.retry, workload, Selection(units=["a"]))["units"] == 2
    bench.commit()
    run_out(bench, workload)
    assert (workload.state, [unit.attempts for unit in workload.units]) == ("done", [2, 1])


def test_max_failures_stops_units_that_are_ready(bench):
    bench.join("n", cores=1)
    workload = bench.submit({"name": "a", "array": "1-10"}, max_failures=2)
    run_out(bench, workload, lambda _: "failed")
    assert workload.counts() == {"failed": 2, "canceled": 8}


def test_a_stage_of_n_after_a_stage_of_m_costs_n_plus_m():
    def calls(size):
        bench, counter = Bench(), count()
        bench.join("n")
        first = [{"name": f"a{n}", "stage": "first"} for n in range(size)]
        second = [{"name": f"b{n}", "after": ["first"]} for n in range(size)]
        sys.setprofile(lambda *_: next(counter))
        try:
            workload = bench.submit(*first, *second)
            run_out(bench, workload)
        finally:
            sys.setprofile(None)
        assert workload.counts() == {"done": 2 * size}
        return next(counter)

    assert calls(400) < 4.1 * calls(100)


def test_a_wait_counts_only_its_own_units(bench):
    bench.join("n", cores=16)
    workload = bench.submit({"name": "first", "array": "1-16"}, open=True)
    run_out(bench, workload)
    more = [{"name": "second", "array": "1-16", "command": "true"}]
    finished(bench.call(submission.add, "admin", workload, {"units": more}))
    bench.commit()
    wait = waiting(workload, "second")
    assert not wait.is_over()
    assert wait.outcome(bench.state, False)["counts"] == {"placed": 16}
    run_out(bench, workload)
    assert wait.outcome(bench.state, False) == {"reached": True, "ok": True, "counts": {"done": 16}}


def test_a_wait_for_no_units_is_over_at_once(bench):
    assert Waiting(bench.submit({"name": "a"}), IdSet(), None).is_over()


def test_a_wait_for_a_state_ends_when_the_unit_cannot_reach_it(bench):
    workload = bench.submit({"name": "a"})
    wait = waiting(workload, "a", until="running")
    assert "no agent" in wait.outcome(bench.state, False)["reason"]
    bench.call(control.cancel, workload, Selection())
    assert wait.outcome(bench.state, False) == {"reached": True, "ok": False, "counts": {"canceled": 1}}


@pytest.mark.parametrize("retries", [0, 1])
def test_a_node_that_fails_what_succeeds_elsewhere_is_held(bench, retries):
    for host in ("bad", "good", "fine"):
        bench.join(host)
    workload = bench.submit({"name": "a", "array": "1-200", "retries": retries})
    run_out(bench, workload, lambda unit: "failed" if unit.host == "bad" else "done")
    holds = bench.state.cluster.holds
    assert {host: list(holders) for host, holders in holds.items()} == {"bad": ["pilotage"]}
    assert "elsewhere" in holds["bad"]["pilotage"].reason
    assert len(workload.by_state["done"]) >= (200 if retries else 185)


def test_a_unit_that_fails_everywhere_blames_no_node(bench):
    for host in ("a", "b"):
        bench.join(host)
    workload = bench.submit({"name": "bad", "retries": 50}, {"name": "good", "array": "1-20"})
    run_out(bench, workload, lambda unit: "failed" if unit.name == "bad" else "done")
    assert (workload.counts(), workload.named["bad"].attempts) == ({"done": 20, "failed": 1}, 51)
    assert not bench.state.cluster.holds
