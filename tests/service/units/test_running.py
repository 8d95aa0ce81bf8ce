"""What each key of a unit does, on real agents."""

from itertools import accumulate
from pathlib import Path

import pytest

from tests.rig.workloads import submit, unit


def most_at_once(units):
    edges = sorted(edge for u in units for edge in ((u["started"], 1), (u["ended"], -1)))
    return max(accumulate(step for _, step in edges))


def test_a_list_runs_as_it_is_and_a_string_through_the_shell(cluster):
    workload = submit(cluster, {"command": ["echo", "$((1+1)); *"]}, {"command": "echo $((1+1))"}, name="two")
    assert workload.wait() == {"reached": True, "ok": True, "counts": {"done": 2}}
    assert (workload.output("0"), workload.output("1")) == (b"$((1+1)); *\n", b"2\n")
    info, first = workload.info(), workload.unit("0")
    assert (info["name"], info["state"], info["counts"]) == ("two", "done", {"done": 2})
    expected = {"state": "done", "reason": None, "exit_code": 0, "signal": None, "attempts": 1, "pilot": None}
    assert {key: first[key] for key in expected} == expected
    assert first["host"] in ("a", "b")


def test_an_array_fills_in_its_index_and_a_unit_knows_who_it_is(cluster):
    names = "$PILOTAGE_WORKLOAD $PILOTAGE_UNIT $PILOTAGE_INDEX $PILOTAGE_ATTEMPT $PILOTAGE_HOST"
    command = "echo {{index}} $MINE " + names + " $PILOTAGE_CORES"
    workload = submit(cluster, unit("x/y z", command, array="3,7-8", cores=2, env={"MINE": "v{{index}}"}))
    workload.wait()
    assert list(hosts := workload.each("host")) == ["x/y z.3", "x/y z.7", "x/y z.8"]
    assert workload.output("x/y z.7").decode() == f"7 v7 {workload.id} x/y z.7 7 1 {hosts['x/y z.7']} 2\n"


def test_a_unit_can_have_its_folder_and_files(cluster, tmp_path):
    (tmp_path / "in").write_text("text\n")
    files = {"cwd": str(tmp_path), "stdin": "in", "stdout": "out", "stderr": "err"}
    assert submit(cluster, unit("u", "cat; pwd -P >&2", **files)).wait()["ok"]
    assert (tmp_path / "out").read_text() == "text\n"
    assert (tmp_path / "err").read_text() == f"{tmp_path.resolve()}\n"


def test_a_sandbox_is_private_and_kept_if_it_holds_files(cluster):
    workload = submit(cluster, unit("u", "ls -A; pwd; echo {{index}} > left", array="0-9"))
    workload.wait()
    for index in range(10):
        (folder,) = workload.output(f"u.{index}").decode().splitlines()
        assert Path(folder, "left").read_text() == f"{index}\n"


def test_a_failure_says_why(cluster):
    workload = submit(
        cluster,
        unit("code", "exit 3"),
        unit("signal", "kill -SEGV $$"),
        unit("program", ["no-such-program"]),
        unit("folder", cwd="/no/such/folder"),
        unit("slow", ["sleep", "60"], timeout=0.1),
        unit("fine"),
    )
    assert workload.wait() == {"reached": True, "ok": False, "counts": {"done": 1, "failed": 5}}
    assert workload.info()["state"] == "failed"
    units = workload.units()
    assert (units["code"]["exit_code"], units["code"]["signal"]) == (3, None)
    assert (units["signal"]["exit_code"], units["signal"]["signal"]) == (None, 11)
    causes = {
        "code": "3",
        "signal": "SEGV",
        "program": "no-such-program",
        "folder": "/no/such",
        "slow": "time",
    }
    for name, cause in causes.items():
        assert cause in units[name]["reason"]


def test_retries_are_counted_and_each_attempt_keeps_its_output(cluster):
    command = "echo try $PILOTAGE_ATTEMPT; [ $PILOTAGE_ATTEMPT = 3 ]"
    workload = submit(cluster, unit("enough", command, retries=5), unit("few", command, retries=1))
    assert workload.wait(states=True)["states"] == {"enough": "done", "few": "failed"}
    assert workload.each("attempts") == {"enough": 3, "few": 2}
    assert [attempt["outcome"] for attempt in workload.attempts("enough")] == ["failed", "failed", "done"]
    assert (workload.output("enough"), workload.output("enough", attempt=1)) == (b"try 3\n", b"try 1\n")


@pytest.mark.parametrize("needs", [{"cores": 3}, {"memory": 600}, {"memory": "1G"}])
def test_units_that_do_not_fit_together_take_turns(cluster, needs):
    cluster.do("drain", "b")
    workload = submit(cluster, unit("u", ["sleep", "0.03"], array="1-4", **needs))
    assert workload.wait()["ok"]
    assert most_at_once(workload.units().values()) == 1


def test_a_larger_priority_goes_first(cluster):
    cluster.do("drain", "a,b")
    workload = submit(cluster, *(unit(f"p{p}", cores=4, priority=p) for p in (0, 5, -1, 9)))
    cluster.do("undrain", "a")
    workload.wait()
    started = workload.each("started")
    assert sorted(started, key=started.get) == ["p9", "p5", "p0", "p-1"]


def test_a_unit_that_waits_for_a_gpu_idles_no_core(cluster):
    workload = submit(cluster, unit("gpu", gpus=1, priority=9), unit("cpu", array="1-20"))
    assert workload.wait("cpu")["ok"]
    assert "1 GPU" in workload.unit("gpu")["reason"]


def test_a_whole_node_unit_is_not_starved_by_a_flow_of_small_ones(cluster):
    """Scenario 34. The flow would last for ten minutes."""
    flow = submit(cluster, unit("small", "sleep 0.0$(({{index}} % 7 + 3))", array="1-100000"))
    flow.wait("small.20")
    assert submit(cluster, unit("wide", cores=4)).wait()["ok"]
    assert flow.info()["counts"]["ready"] > 90_000


def test_short_units_do_not_stay_queued_behind_long_ones(cluster, gate):
    long = unit("long", gate.command, array="1-7")
    workload = submit(cluster, unit("first", array="1-100"), long, unit("last", array="1-100"))
    assert workload.wait("first", "last")["ok"]
    assert workload.wait("long", state="running")["counts"] == {"running": 7}


def test_the_three_kinds_of_dependency(cluster, gate):
    workload = submit(
        cluster,
        unit(
            "make", f"[ {{{{index}}}} = 0 ] || {gate.command}; [ {{{{index}}}} != 2 ]", array="0-2", stage="s"
        ),
        unit("other", stage="s"),
        unit("pair", array="0-2", after_each=["make"]),
        unit("all", after=["s"]),
        unit("further", after=["all"]),
        unit("anyway", after_any=["s"]),
        unit("one", after=["make.1", "other"]),
    )
    assert workload.wait("pair.0", "other")["ok"]
    waiting = workload.units(state="waiting")
    assert waiting.keys() == {"pair.1", "pair.2", "all", "further", "anyway", "one"}
    assert (waiting["pair.1"]["reason"], waiting["all"]["reason"]) == ("waits for make.1", "waits for s")
    gate.open()
    workload.wait()
    units = workload.units()
    assert {name: u["reason"] for name, u in units.items() if u["state"] != "done"} == {
        "make.2": "exit code 1",
        "pair.2": "its dependency make.2 failed",
        "all": "its dependency make.2 failed",
        "further": "its dependency all was canceled",
    }
    assert units["anyway"]["started"] >= max(units[f"make.{index}"]["ended"] for index in range(3))


def test_a_stage_after_a_stage_costs_their_sum(cluster):
    """As pairs, these would be 400 million edges."""
    first = [unit(f"f{n}", stage="first", gpus=1) for n in range(20_000)]
    workload = submit(cluster, *first, *(unit(f"s{n}", after=["first"]) for n in range(20_000)))
    assert workload.info()["counts"] == {"waiting": 20_000, "ready": 20_000}


def test_max_failures_also_stops_ready_units(cluster):
    workload = submit(
        cluster, unit("ready", array="1-5", gpus=1), unit("bad", "false", array="1-2"), max_failures=2
    )
    assert workload.wait()["counts"] == {"failed": 2, "canceled": 5}
    assert "max_failures" in workload.unit("ready.1")["reason"]
