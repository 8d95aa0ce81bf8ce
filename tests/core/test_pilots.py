"""Walltime, binding and the supply of pilots, as plain calls."""

import pytest

from pilotage.protocol.problems import Conflict
from pilotage.protocol.requests import Drain, Undrain
from pilotage_service.core.nodes import agents, reports, verbs
from pilotage_service.core.pilots import pilots, sites
from pilotage_service.core.scheduling import placement
from tests.rig.core import ADMIN, pilot_token
from tests.rig.manifests import inline, stored
from tests.rig.pilot_bench import PilotBench


@pytest.fixture
def bench():
    return PilotBench()


def fail_to_start(bench):
    bench.wait(20)
    [pilot] = bench.live_pilots()
    bench.launch(pilot)
    bench.report(pilot, "gone", stderr="loading\nmodule: gromacs not found\n")
    return pilot


def test_near_the_margin_a_short_unit_runs_a_long_one_waits_and_one_too_long_is_told(bench):
    bench.open_site()
    bench.start(bench.request())
    bench.wait(870)
    short, long, endless = bench.submit({"runtime": 5}, {"runtime": 60}, {"runtime": 1000}).units
    assert [short.state, long.state, endless.state] == ["placed", "ready", "ready"]
    assert "waits for a new pilot" in bench.reason(long)
    assert "can never fit" in bench.reason(endless)
    bench.start(fresh := bench.request())
    assert (long.pilot, endless.state) == (fresh.id, "ready")


@pytest.mark.parametrize("first_to_die", ["unit", "agent", "job", "nothing"])
def test_whatever_dies_first_at_walltime_the_unit_runs_again_at_no_cost(bench, first_to_die):
    bench.open_site()
    [agent] = bench.start(pilot := bench.request())
    [unit] = bench.submit({}).units
    bench.wait(999)
    match first_to_die:
        case "unit":
            bench.end(unit, "failed", signal=9)
        case "agent":
            bench.call(agents.say_goodbye, ADMIN, agent.id)
        case "job":
            bench.kill(pilot)
    bench.wait(10)
    assert (pilot.state, pilot.reason) == ("done", "its walltime ran out")
    assert (unit.state, unit.failures, unit.losses) == ("ready", 0, 0)
    bench.start(bench.request())
    bench.end(unit)
    assert [row.outcome for row in bench.stored.attempts.values()] == ["expired", "done"]


def test_a_unit_that_is_killed_well_before_walltime_has_failed(bench):
    bench.open_site()
    bench.start(bench.request())
    [unit] = bench.submit({}).units
    bench.end(unit, "failed", signal=9)
    assert unit.state == "failed"


def test_three_expiries_with_no_new_checkpoint_fail_a_unit_even_across_restarts(bench):
    bench.open_site()
    id = bench.submit({"checkpoint": ["state"]}).id
    given = []
    for saved in [None, None, b"1", b"1", b"2", b"2", None, b"2"]:
        bench.restart()
        [unit] = bench.state.workloads[id].units
        assert unit.state == "ready"
        [agent] = bench.start(pilot := bench.request())
        given.append(bench.batch.orders[agent.channel]["run"][0].get("inputs"))
        bench.now += 900
        bench.end(unit, "expired", checkpoint=[inline(saved, "state")] if saved else [])
        bench.kill(pilot)
    assert given == [None] * 3 + [[stored(b"1", "state")]] * 2 + [[stored(b"2", "state")]] * 3
    assert (unit.state, unit.reason) == ("failed", "3 pilots ran out under it, with no new checkpoint")


def test_an_early_unit_is_bound_at_submit_keeps_to_its_pilot_and_gets_another_when_that_ends(bench):
    bench.open_site()
    first = bench.request()
    workload = bench.submit({"inputs": ["in"]}, binding="early", files={"in": [inline(b"x")]})
    [unit] = workload.units
    assert (unit.pilot, list(first.prefetch)) == (first.id, [stored(b"x")["hash"]])
    bench.join("standing")
    bench.start(second := bench.request())
    assert (unit.state, unit.pilot) == ("ready", first.id)
    bench.call(pilots.cancel, ADMIN, first)
    bench.commit()
    assert (unit.state, unit.pilot) == ("placed", second.id)


def test_a_multi_node_unit_holds_all_its_nodes_and_is_lost_with_any(bench):
    bench.open_site()
    head, other = bench.start(bench.request(nodes=2))
    [unit] = bench.submit({"nodes": 2, "cores": 2}).units
    assert bench.batch.orders[head.channel]["run"][0]["hosts"] == ["n0", "n1"]
    assert (head.free_cores, other.free_cores) == (0, 0)
    bench.call(agents.say_goodbye, ADMIN, other.id)
    bench.commit()
    assert bench.batch.orders[head.channel]["forget"] == [unit.key]
    assert (unit.state, head.free_cores) == ("ready", 2)


@pytest.mark.parametrize(
    ("spec", "ranks", "reason"),
    [
        ({"nodes": 2}, [0], "needs 2 ranks"),
        ({"nodes": 2}, [0, 0], "needs 2 ranks"),
        ({"nodes": 2}, [0, 1], "not of one pilot"),
        ({"runtime": 900}, [0], "lacks the time"),
        ({"command": "{{site.gmx}}"}, [1], "a site's value"),
        ({}, [2], "not of a pilot that"),
    ],
)
def test_a_placement_against_the_rules_is_refused(bench, spec, ranks, reason):
    bench.open_site(values={"gmx": "gmx"})
    bench.open_site("other")
    for site in ("hpc", "other", "hpc"):
        bench.start(bench.request(site))
    workload = bench.submit(spec, scheduler="outside", pilots=[1, 2])
    proposal = {"workload": workload.id, "unit": 0, "attempt": 1, "ranks": ranks}
    assert reason in bench.call(placement.place, [proposal])["placements"][0]["reason"]
    assert workload.units[0].state == "ready"


def test_a_pilot_takes_no_more_agents_than_it_has_nodes(bench):
    bench.open_site()
    bench.start(pilot := bench.request())
    with pytest.raises(Conflict, match="already has an agent on each"):
        bench.join("extra", pilot_token(pilot))


def test_a_drain_can_name_a_site_and_follows_its_host_into_the_next_pilot(bench):
    for site in ("hpc", "other"):
        bench.open_site(site)
    here, _ = bench.start(pilot := bench.request(nodes=2))
    [there] = bench.start(bench.request("other"))
    bench.call(verbs.drain, ADMIN, Drain(targets="hpc:n[0-1]", reason="fan"))
    assert here.host == there.host
    assert list(bench.state.announced.up) == [there.rank]
    bench.kill(pilot)
    bench.restart()
    [back] = bench.start(bench.request())
    assert back.rank not in bench.state.announced.up
    bench.call(verbs.undrain, ADMIN, Undrain(targets="hpc:n0"))
    assert back.rank in bench.state.announced.up


def test_pilots_that_are_preempted_after_useful_work_are_not_failed_starts(bench):
    bench.open_site(max_pilots=1)
    workload = bench.submit({"array": "0-29", "cores": 2})
    for done in range(20):
        bench.wait(1)
        [pilot] = bench.live_pilots()
        bench.start(pilot)
        bench.end(workload.units[done])
        bench.kill(pilot)
    assert bench.state.sites["hpc"].failed_starts == 0
    assert workload.counts() == {"ready": 10, "done": 20}


def test_a_chain_gets_one_pilot_however_slowly_it_starts_and_then_lets_it_go(bench):
    bench.open_site(max_pilots=10, defaults={"idle_timeout": 30})
    workload = bench.submit({}, *({"after": [str(n)]} for n in range(9)))
    bench.wait(1)
    [pilot] = bench.live_pilots()
    bench.launch(pilot)
    bench.wait(600)
    bench.start(pilot)
    for unit in workload.units:
        bench.wait(40)
        bench.end(unit)
    bench.wait(31)
    assert (len(bench.stored.pilots), pilot.state, pilot.reason) == (1, "done", "idle for 30 s")


def test_units_that_await_binding_get_one_pilot_although_other_nodes_are_idle(bench):
    bench.open_site(max_pilots=5)
    bench.join("standing")
    [unit] = bench.submit({}, binding="early").units
    bench.wait(5)
    assert [pilot.id for pilot in bench.live_pilots()] == [unit.pilot]


def test_the_cap_counts_every_pilot_that_may_have_a_job_even_across_a_restart(bench):
    bench.open_site(max_pilots=2)
    bench.submit({"array": "0-99"})
    bench.wait(1)
    silent, canceled = bench.live_pilots()
    bench.launch(silent)
    bench.launch(canceled)
    bench.report(silent, "unknown", reason="squeue timed out")
    bench.call(pilots.cancel, ADMIN, canceled)
    bench.commit()
    bench.restart()
    bench.open_site(max_pilots=2)
    bench.wait(120)
    assert [pilot.state for pilot in bench.live_pilots()] == ["queued", "canceled"]
    bench.report(bench.live_pilots()[1], "gone")
    bench.wait(1)
    assert [pilot.state for pilot in bench.live_pilots()] == ["queued", "pending"]


def test_a_job_is_not_gone_while_its_agent_is_connected(bench):
    bench.open_site()
    bench.start(pilot := bench.request())
    bench.report(pilot, "gone")
    assert (pilot.state, bench.live_pilots()) == ("active", [pilot])


@pytest.mark.parametrize("cure", ["resume", "new config"])
def test_three_failed_starts_pause_a_site_across_restarts_until_it_is_cured(bench, cure):
    bench.open_site(max_pilots=1)
    bench.submit({})
    for _ in range(3):
        pilot = fail_to_start(bench)
        assert (pilot.state, pilot.stderr) == ("failed", "loading\nmodule: gromacs not found")
        bench.restart()
        bench.open_site(max_pilots=1)
    bench.wait(600)
    assert bench.live_pilots() == []
    assert "gromacs not found" in bench.reason(bench.state.workloads[1].units[0])
    if cure == "resume":
        bench.call(sites.resume, ADMIN, "hpc")
    else:
        bench.restart()
        bench.open_site(max_pilots=1, revision="mended")
    bench.wait(1)
    assert len(bench.live_pilots()) == 1


def test_only_failed_starts_in_a_row_count(bench):
    bench.open_site(max_pilots=1)
    bench.submit({})
    for _ in range(2):
        fail_to_start(bench)
        fail_to_start(bench)
        bench.wait(20)
        [pilot] = bench.live_pilots()
        bench.start(pilot)
        bench.kill(pilot)
    assert not bench.state.sites["hpc"].paused


@pytest.mark.parametrize(
    ("first", "placed"), [({"array": "0-1", "cores": 2}, 2), ({"nodes": 2, "cores": 2}, 1)]
)
def test_a_transfer_lends_its_core_unless_the_agent_would_then_use_a_guests(bench, first, placed):
    bench.open_site()
    _, agent = bench.start(bench.request(nodes=2, cores=3))
    bench.submit(first)
    bench.call(verbs.drain, ADMIN, Drain(targets="n0", reason="test"))
    staged = bench.submit({"array": "0-9"})
    step = {"key": staged.units[0].key, "state": "staging_in", "time": 0}
    bench.call(reports.receive, agent, agent.channel, {"number": 1, "steps": [step]})
    bench.commit()
    assert len(staged.by_state["staging_in"] | staged.by_state["placed"]) == placed


def test_a_multi_node_unit_takes_no_core_that_is_lent_by_a_unit_waiting_for_inputs(bench):
    bench.open_site()
    bench.start(bench.request(nodes=2))
    fetching = bench.submit({"array": "0-1", "cores": 2, "inputs": ["in"]}, files={"in": [inline(b"x")]})
    for unit in fetching.units:
        steps = [{"key": unit.key, "state": "staging_in", "time": 0}]
        bench.call(reports.receive, unit.agent, unit.agent.channel, {"number": 1, "steps": steps})
    [wide] = bench.submit({"nodes": 2, "cores": 2}).units
    bench.wait(1)
    assert wide.state == "ready"
    for unit in fetching.units:
        bench.end(unit)
    assert wide.state == "placed"
