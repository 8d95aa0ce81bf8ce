"""Units with one `cluster` label share a pilot."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pilotage_service.core.nodes import reports
from pilotage_service.core.pilots import pilots
from tests.rig.core import ADMIN, pilot_token
from tests.rig.pilot_bench import PilotBench


@pytest.fixture
def bench():
    bench = PilotBench()
    bench.open_site()
    return bench


def run_out(bench, workload):
    for _ in workload.units:
        bench.commit()
        for unit in [unit for unit in workload.units if unit.agent]:
            bench.end(unit)
    assert workload.state == "done"


@pytest.mark.parametrize("binding", ["early", "late"])
def test_each_label_keeps_to_one_pilot_and_both_pilots_work(bench, binding):
    for _ in range(2):
        bench.start(bench.request())
    units = [{"name": label, "array": "0-4", "cluster": label} for label in "abcd"]
    workload = bench.submit(*units, binding=binding)
    run_out(bench, workload)
    used = [{unit.pilot for unit in workload.units if unit.entry.name == label} for label in "abcd"]
    assert all(len(ids) == 1 for ids in used)
    assert set().union(*used) == {1, 2}


@pytest.mark.parametrize("binding", ["early", "late"])
def test_a_small_member_does_not_lead_a_large_one_to_a_small_pilot(bench, binding):
    bench.start(bench.request())
    large = bench.request(cores=8)
    first, second = {"name": "first", "cluster": "c"}, {"cluster": "c", "cores": 8, "after": ["first"]}
    workload = bench.submit(first, second, binding=binding)
    assert workload.units[0].state == "ready"
    assert "waits for" in bench.reason(workload.units[0])
    bench.start(large)
    bench.wait(1)
    run_out(bench, workload)
    assert {unit.pilot for unit in workload.units} == {large.id}


@pytest.mark.parametrize("binding", ["early", "late"])
def test_members_move_together_when_their_pilot_ends_and_a_failure_stops_no_other(bench, binding):
    for _ in range(3):
        bench.start(bench.request())
    workload = bench.submit({"name": "a", "array": "0-5", "cluster": "c"}, binding=binding)
    failed = workload.units[0]
    bench.end(failed, "failed", exit_code=1)
    bench.call(pilots.cancel, ADMIN, bench.state.pilots[failed.pilot])
    bench.wait(2)
    while working := [unit for unit in workload.units if unit.agent]:
        bench.end(working[0])
    assert workload.counts() == {"done": 5, "failed": 1}
    assert len({unit.pilot for unit in workload.units[1:]} - {failed.pilot}) == 1


def test_the_nodes_without_a_pilot_count_as_one(bench):
    bench.join("a"), bench.join("b")
    workload = bench.submit({"name": "u", "array": "0-5", "cluster": "c"})
    bench.start(bench.request())
    assert workload.counts() == {"ready": 2, "placed": 4}
    run_out(bench, workload)
    assert {unit.pilot for unit in workload.units} == {None}


def test_a_cluster_of_which_nothing_started_may_go_elsewhere(bench):
    [agent] = bench.start(bench.request())
    [unit] = bench.submit({"cluster": "c"}).units
    bench.call(reports.receive, agent, agent.channel, {"number": 1, "returned": [unit.key]})
    assert unit.party.pilot is None


def test_a_site_starts_a_pilot_for_a_cluster_that_the_idle_nodes_cannot_run():
    bench = PilotBench()
    bench.open_site(defaults={"cores": 8}, max_pilots=1)
    bench.join("small")
    bench.submit({"name": "first", "cluster": "c"}, {"cluster": "c", "cores": 8, "after": ["first"]})
    bench.wait(15)
    assert [pilot.cores for pilot in bench.live_pilots()] == [8]


def test_an_early_unit_leaves_a_pilot_that_has_become_too_short_for_it(bench):
    bench.start(old := bench.request(cores=1))
    bench.submit({})
    [unit] = bench.submit({"runtime": 800}, binding="early").units
    fresh = bench.request()
    assert unit.pilot == old.id
    bench.wait(101)
    assert unit.pilot == fresh.id


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(["early", "late"]), st.lists(st.sampled_from("eeeeerk"), max_size=25), st.randoms())
def test_members_never_run_in_two_pilots_at_once_whatever_ends_or_restarts(binding, steps, random):
    bench = PilotBench()
    bench.open_site()
    for _ in range(3):
        bench.start(bench.request())
    labelled = {"array": "0-3", "cluster": "c{{index}}"}
    units = [{"name": "a", **labelled}, {"name": "b", "cores": 2, **labelled}]
    id = bench.submit(*units, {"name": "c", "after_each": ["a"], **labelled}, binding=binding).id
    for step in [*steps, *"e" * 14]:
        workload = bench.state.workloads[id]
        working = [unit for unit in workload.units if unit.agent]
        assert len({(unit.index, unit.pilot) for unit in working}) == len({unit.index for unit in working})
        if workload.state == "done":
            return
        if step == "e":
            bench.end(random.choice(working))
        elif step == "k" and max(unit.losses for unit in workload.units) < 4:
            bench.call(pilots.cancel, ADMIN, bench.state.pilots[working[0].pilot])
            bench.start(bench.request())
        elif step == "r":
            bench.restart()
            for agent in bench.state.agents.values():
                held = [unit.key for unit in agent.units]
                bench.join(agent.host, pilot_token(agent.pilot), agent=agent.id, attempts=held)
        bench.wait(2)
    raise AssertionError(bench.state.workloads[id].counts())
