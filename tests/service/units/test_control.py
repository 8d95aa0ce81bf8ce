"""Open workloads, waiting, reasons, cancel, retry and delete."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig.api import ok, refusal
from tests.rig.workloads import NDJSON, messages, submit, unit


def test_an_open_workload_grows_until_it_is_closed(cluster):
    workload = submit(cluster, unit("first", array="1-16"), open=True)
    workload.wait()
    assert workload.info()["state"] == "active"
    added = workload.do("units", units=[unit("second", array="1-16", after=["first"])])
    assert added == {"id": workload.id, "units": 16, "first": 16}
    assert workload.wait(numbers="16-31")["counts"] == workload.wait("second")["counts"] == {"done": 16}
    assert workload.wait()["counts"] == {"done": 32}
    assert "first" in refusal(workload.post("units", units=[unit("new"), unit("first")]), 422)
    assert workload.do("close")["state"] == workload.do("close")["state"] == "done"
    assert "closed" in refusal(workload.post("units", units=[unit("late")]), 409)
    assert workload.info()["counts"] == {"done": 32}


def test_a_wait_is_about_exactly_the_units_named(cluster, gate):
    workload = submit(
        cluster, unit("quick"), unit("held", gate.command, stage="s"), unit("next", after=["s"])
    )
    assert workload.do("wait", units=[]) == {"reached": True, "ok": True, "counts": {}}
    assert workload.wait("quick", "quick")["counts"] == {"done": 1}
    assert workload.wait("quick", "s", state="running")["counts"] == {"done": 1, "running": 1}
    assert workload.wait("held", state="ready")["counts"] == {"running": 1}
    for timeout in (0, 0.05):
        waited = workload.do("wait", timeout=timeout, states=True)
        assert (waited["reached"], waited["ok"]) == (False, False)
        assert waited["states"] == {"quick": "done", "held": "running", "next": "waiting"}
    with ThreadPoolExecutor(1) as thread:
        endless = thread.submit(workload.do, "wait")
        gate.open()
        assert endless.result() == {"reached": True, "ok": True, "counts": {"done": 3}}


def test_a_unit_that_ended_early_satisfies_a_wait_for_a_later_state(cluster):
    workload = submit(cluster, unit("bad", "false"), unit("never", after=["bad"]))
    assert workload.wait("never", state="running") == {
        "reached": True,
        "ok": False,
        "counts": {"canceled": 1},
    }


def test_a_watch_pushes_each_end_once(cluster, gate):
    workload = submit(cluster, unit("quick"), unit("held", gate.command, array="1-3"))
    ended = []
    with cluster.http.stream("GET", f"{workload.path}/watch?show=done", headers=NDJSON) as response:
        for message in messages(response):
            ended += [unit["name"] for unit in message["units"]]
            if ended:
                gate.open()
    assert (ended[0], sorted(ended[1:])) == ("quick", ["held.1", "held.2", "held.3"])
    assert (message["reached"], message["counts"]) == (True, {"done": 4})


def test_a_unit_that_fits_nowhere_says_so_at_once(cluster):
    """Scenario 27."""
    workload = submit(cluster, unit("wide", cores=5), unit("next", after=["wide"]))
    waited = workload.do("wait", units=["next"], timeout=0)
    assert (waited["reached"], waited["counts"]) == (False, {"waiting": 1})
    for reason in (waited["reason"], workload.info()["reason"], workload.unit("wide")["reason"]):
        assert "no node is big enough: it needs 5 cores" in reason
    waiting, ready = workload.do("explain")["causes"]
    assert (waiting["examples"], waiting["details"]) == (["next"], ["wide is ready"])
    assert "4 cores" in ready["details"][0]


@pytest.mark.parametrize(
    "verb, word, undo", [("drain", "drained", "undrain"), ("exclude", "excluded", "include")]
)
def test_a_unit_says_that_its_only_nodes_are_out(cluster, verb, word, undo):
    cluster.do(verb, "a,b", reason="new fans")
    workload = submit(cluster, unit("u"))
    (cause,) = workload.do("explain", units=["u"])["causes"]
    assert word in cause["reason"]
    assert "new fans" in cause["details"][0]
    cluster.do(undo, "b")
    assert workload.wait()["ok"]
    assert workload.unit("u")["host"] == "b"


def test_cancel_takes_those_named_and_their_dependents(cluster, gate):
    units = [unit("doomed", ["sleep", "60"]), unit("child", after=["doomed"]), unit("spared", gate.command)]
    workload = submit(cluster, *units)
    workload.wait("doomed", "spared", state="running")
    assert workload.do("cancel", units=[])["units"] == 0
    assert workload.do("cancel", units=["doomed"])["units"] == 1
    assert workload.wait("doomed", "child")["counts"] == {"canceled": 2}
    assert workload.unit("doomed")["signal"] == 15
    gate.open()
    assert workload.wait("spared")["ok"]
    assert workload.info()["state"] == "canceled"


def test_retry_runs_what_is_not_done_and_revives_its_dependents(cluster, tmp_path):
    workload = submit(
        cluster,
        unit("good"),
        unit("bad", ["test", "-e", str(tmp_path / "fixed")], array="1-2"),
        unit("child", after=["good", "bad.1"]),
        unit("grandchild", after=["child"]),
    )
    assert workload.wait()["counts"] == {"done": 1, "failed": 2, "canceled": 2}
    (tmp_path / "fixed").touch()
    assert workload.do("retry", units=["bad.1", "good"])["units"] == 3
    assert workload.wait()["counts"] == {"done": 4, "failed": 1}
    assert workload.do("retry")["units"] == 1
    assert workload.wait()["ok"]
    assert workload.each("attempts") == {"good": 1, "bad.1": 2, "bad.2": 2, "child": 1, "grandchild": 1}
    assert workload.info()["state"] == "done"


def test_only_a_finished_workload_can_be_deleted(cluster, gate):
    workload = submit(cluster, unit("u", gate.command), name="short-lived")
    assert "active" in refusal(workload.delete(), 409)
    gate.open()
    workload.wait()
    ok(workload.delete())
    for path in ("", "/units", "/units/u/stdout"):
        refusal(cluster.http.get(workload.path + path), 404)
    assert cluster.get("/v1/workloads", name="short-lived")["workloads"] == []


def test_units_and_workloads_come_in_pages(cluster):
    ids = [submit(cluster, unit("u", array="1-1001", gpus=1), name="paged").id for _ in range(3)]
    assert [len(page["units"]) for page in cluster.pages(f"/v1/workloads/{ids[0]}/units")] == [1000, 1]
    pages = cluster.pages("/v1/workloads", name="paged", limit=2)
    assert [[info["id"] for info in page["workloads"]] for page in pages] == [[ids[2], ids[1]], [ids[0]]]


def test_other_work_goes_on_while_a_large_array_is_canceled(cluster):
    """Scenario 36."""
    large = submit(cluster, unit("u", array="1-100000", gpus=1))
    with cluster.stream() as stream:
        stream.next()
        assert large.do("cancel")["units"] == 100_000
        assert large.info()["counts"].get("ready"), "the reply waited for the whole cancel"
        assert submit(cluster, unit("small")).wait()["ok"]
        assert large.wait()["counts"] == {"canceled": 100_000}
        cluster.do("drain", "a")
        assert stream.next_change()["down"] == str(cluster.nodes()["a"]["rank"])  # and no node went before
