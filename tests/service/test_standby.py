"""Two services on one Postgres, and every kind of client given both URLs."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from pilotage import Client
from tests.rig.api import refusal
from tests.rig.postgres import sql
from tests.rig.wait import until
from tests.rig.workloads import Workload, submit, unit
from tests.site.sites import Site

TOKEN = "the-token-of-both-services"


@pytest.fixture
def make_member(make_service, postgres, tmp_path):
    database = postgres.new_database()
    settings = {"PILOTAGE_ADMIN_TOKEN": TOKEN, "PILOTAGE_BLOBS": str(tmp_path / "blobs")}
    return lambda **options: make_service(db=database, env=settings, start=False, **options)


@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_every_client_moves_to_the_standby(make_member, fault, gate, tmp_path):
    old, new = make_member().start(), make_member().start(ready=False)
    both = {"PILOTAGE_URL": f"{old.url},{new.url}", "PILOTAGE_TOKEN": TOKEN}
    old.start_agents("a", env=both)
    old.start_scheduler("outside", env=both)
    site = Site(old, tmp_path, "here", "local", both, {}).start()
    command = f"echo ran >> {tmp_path}/runs; {gate.command}; seq 100000 > out"
    running = Workload(new, submit(old, unit("u", command, outputs=["out"]), scheduler="outside").id)
    Workload(old, running.id).wait(state="running")
    subscriber = old.spawn("acquire", "--json", env=both)
    snapshot = json.loads(subscriber.stdout.readline())
    waiter = old.spawn("wait", running.id, env=both)

    # With these timeouts, only the lookout can get it away from a frozen leader.
    with Client(both["PILOTAGE_URL"], TOKEN, timeout=3600) as client, ThreadPoolExecutor() as threads:
        messages = client.acquire(after=snapshot["cursor"], silence=3600)
        assert next(messages)["type"] == "bookmark"
        getattr(old, fault)()
        gate.open()  # so that the agent stores an output while nobody leads
        submitted = threads.submit(client.submit, unit("later"), scheduler="outside")
        token = old.spawn("token", "create", "once", "--role", "viewer", env=both)
        try:
            assert old.cli("properties", "a", "--add", "moved", env=both).returncode == 0
            assert Workload(new, submitted.result(60).id).wait()["ok"]
            delta = threads.submit(next, (m for m in messages if m["type"] != "bookmark")).result(60)
        except BaseException:
            old.kill()  # or the threads would wait for it
            raise
        messages.close()

    # Nothing came between: the node never went down.
    assert (delta["seq"], delta.get("property-add")) == (snapshot["seq"] + 1, {"moved": "0"})
    assert next(m for m in map(json.loads, subscriber.stdout) if m["type"] != "bookmark") == delta
    assert (token.wait(60), waiter.wait(60)) == (0, 0)
    assert (running.unit("u")["attempts"], (tmp_path / "runs").read_text()) == (1, "ran\n")
    assert new.http.get(f"{running.unit_path('u')}/outputs/out").text.endswith("\n100000\n")
    site.service = new
    pilot = site.wait(site.request(nodes=1, cores=1, walltime=60), "active")
    site.cancel(pilot["id"])
    until(lambda: not site.job_folders(), "the pilot's job to end")

    assert "Traceback" not in old.log + new.log

    if fault == "pause":  # it wakes to the requests that were sent to it
        old.resume()
        refusal(old.post("drain", "a"), 503)
        assert not old.is_ready()
        assert len(new.get("/v1/workloads")["workloads"]) == 2


def test_a_standby_with_another_blob_store_refuses_to_start(make_member, tmp_path):
    leader = make_member().start()
    arguments = ["--db", leader.db, "--listen", "127.0.0.1:0", "--blobs", tmp_path / "elsewhere"]
    refused = leader.cli("serve", *arguments)
    assert refused.returncode == 2
    assert "its blob store is not the leader's; see --blobs" in refused.stderr
    assert leader.is_ready()


def test_a_standby_of_an_older_release_gives_the_lease_back(make_member):
    leader, older = make_member().start(), make_member().start(ready=False)
    sql(leader.db, "UPDATE alembic_version SET version_num = '9999'")
    leader.stop()
    assert older.process.wait(60) == 2
    assert "from a newer Pilotage" in older.log
    assert sql(leader.db, "SELECT holder FROM lease")[0]["holder"] is None
