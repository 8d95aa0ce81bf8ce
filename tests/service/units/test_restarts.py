"""What was acknowledged outlives `kill -9` of the service."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.rig.api import ok, refusal
from tests.rig.postgres import sql
from tests.rig.proxy import Proxy
from tests.rig.wait import until
from tests.rig.workloads import Workload, submit, unit


def test_workloads_go_on_where_they_were(make_service, database_url, gate, tmp_path):
    """Scenario 24, and all that a restart must remember."""
    service = make_service(db=database_url)
    service.start_agents("a")

    def post_once(path, key, **body):
        return service.http.post(path, json=body, headers={"Idempotency-Key": key})

    fixed = tmp_path / "fixed"
    units = [unit("small", "echo hi"), unit("large", "seq 20000"), unit("bad", ["test", "-e", str(fixed)])]
    units.append(unit("child", after=["bad"]))
    first_reply = ok(post_once("/v1/workloads", "k1", units=units))
    finished = Workload(service, first_reply["id"])
    deleted = submit(service, unit("u"))
    waited, _ = finished.wait(states=True), deleted.wait()
    record = finished.info(), finished.units(), finished.attempts("bad"), finished.output("large")

    command = f"echo $PILOTAGE_UNIT >> starts; {gate.command}; echo result; touch $PILOTAGE_UNIT"
    active = submit(service, unit("u", command, array="1-2", cwd=str(tmp_path), rerun=False), open=True)
    more = [unit("next", after=["u"])]
    second_reply = ok(post_once(f"{active.path}/units", "k2", units=more))
    active.wait("u", state="running")
    ok(deleted.delete())
    canceled = submit(service, unit("u", array="1-20000", gpus=1))
    canceled.do("cancel")

    service.kill()
    gate.open()
    until(lambda: (tmp_path / "u.1").exists() and (tmp_path / "u.2").exists(), "the units to end meanwhile")
    service.start()

    assert ok(post_once("/v1/workloads", "k1", units=units)) == first_reply
    assert ok(post_once(f"{active.path}/units", "k2", units=more)) == second_reply
    assert "k1" in refusal(post_once("/v1/workloads", "k1", units=more), 409)
    assert [info["id"] for info in service.get("/v1/workloads")["workloads"]] == [
        canceled.id,
        active.id,
        finished.id,
    ]
    assert canceled.wait()["counts"] == {"canceled": 20000}

    assert active.wait()["counts"] == {"done": 3}
    assert sorted((tmp_path / "starts").read_text().split()) == ["u.1", "u.2"]
    assert (len(active.attempts("u.1")), active.output("u.1")) == (1, b"result\n")

    assert (finished.info(), finished.units(), finished.attempts("bad"), finished.output("large")) == record
    assert (finished.wait(states=True), finished.output("small")) == (waited, b"hi\n")
    fixed.touch()
    assert finished.do("retry")["units"] == 2
    assert finished.wait()["counts"] == {"done": 4}
    assert submit(service, unit("u")).id > canceled.id


def test_a_large_submission_that_is_cut_short_leaves_nothing(make_service, postgres):
    db = postgres.new_database()
    with Proxy(db) as proxy, ThreadPoolExecutor(1) as thread:
        service = make_service(db=proxy.url)
        workload = submit(service, unit("kept"), open=True)
        more = [*(unit(f"u{n}") for n in range(12_000)), unit("the-last", array="1-8000")]
        proxy.hold(b"the-last")
        adding = thread.submit(workload.post, "units", units=more)
        assert proxy.holding.wait(30)
        assert sql(db, "SELECT count(*) FROM descriptions")[0][0] > 1
        service.kill()
        with pytest.raises(httpx.TransportError):
            adding.result()
        proxy.cut()
        proxy.restore()
        service.start()
        assert list(workload.units()) == ["kept"]
        assert workload.do("units", units=more) == {"id": workload.id, "units": 20000, "first": 1}


def test_thousands_of_units_outlive_the_service_with_none_lost_and_none_run_twice(service, tmp_path):
    def as_role(role):
        return {"PILOTAGE_URL": service.url, "PILOTAGE_TOKEN": service.as_role(role, role).token}

    service.start_scheduler("outside", env=as_role("scheduler"))
    service.start_agents("a", "b", "c", env=as_role("agent"))
    runs = tmp_path / "runs"
    runs.touch()
    keys = {
        "command": "echo $PILOTAGE_UNIT >> runs; echo $PILOTAGE_UNIT",
        "cwd": str(tmp_path),
        "array": "1-1500",
    }
    workload = submit(service, unit("x", **keys), unit("y", after_each=["x"], **keys), scheduler="outside")

    for progress in (300, 1200):
        until(lambda progress=progress: runs.read_text().count("\n") >= progress, timeout=60)
        service.kill()
        assert runs.read_text().count("\n") < 3000, "the kill came too late to show anything"
        service.start()

    assert workload.wait() == {"reached": True, "ok": True, "counts": {"done": 3000}}
    units, order = workload.units(), runs.read_text().split()
    assert Counter(order) == dict.fromkeys(units, 1)
    assert {unit["attempts"] for unit in units.values()} == {1}
    assert {unit["host"] for unit in units.values()} == {"a", "b", "c"}
    position = {name: n for n, name in enumerate(order)}
    assert all(position[f"x.{n}"] < position[f"y.{n}"] for n in range(1, 1501))
    for name in order[::100]:
        assert workload.output(name) == f"{name}\n".encode()
