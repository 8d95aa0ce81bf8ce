"""Backups made and restored as docs/operations.md says, under clients that have seen the lost time."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.rig.api import inventory, ok, refusal
from tests.rig.postgres import binaries
from tests.rig.scripted import ScriptedSite
from tests.rig.wait import until
from tests.rig.workloads import submit, unit


class Backup:
    """Of a service that is running."""

    def __init__(self, service, request, folder):
        self._service, self._request = service, request
        self._dump, self._blobs = folder / "dump", folder / "blobs"
        self._file = service.db.startswith("sqlite") and Path(service.db.removeprefix("sqlite:///"))
        if self._file:
            with closing(sqlite3.connect(self._file)) as live, closing(sqlite3.connect(self._dump)) as copy:
                live.backup(copy)
        else:
            run_postgres("pg_dump", "--format=custom", "--file", self._dump, service.db)
        (service.home / "blobs").mkdir(exist_ok=True)
        shutil.copytree(service.home / "blobs", self._blobs)

    def restore(self):
        service = self._service
        service.kill()
        if self._file:
            Path(f"{self._file}-journal").unlink()
            shutil.copy(self._dump, self._file)
        else:
            service.db = self._request.getfixturevalue("postgres").new_database()
            run_postgres(
                "pg_restore", "--no-owner", "--single-transaction", "--dbname", service.db, self._dump
            )
        shutil.rmtree(service.home / "blobs")
        shutil.copytree(self._blobs, service.home / "blobs")
        service.start()


def run_postgres(program, *arguments):
    if not binaries():
        pytest.skip(f"needs {program}")
    subprocess.run([binaries() / program, *arguments], check=True)


def test_subscribers_and_agents_reconcile_with_a_backup(make_service, database_url, gate, request, tmp_path):
    service = make_service(db=database_url)
    service.load(inventory("a,b", "0-1"))
    service.start_agents("a", cores=4)
    finished = submit(service, unit("u", "seq 100000 > out", outputs=["out"]))
    finished.wait()
    spanning = submit(service, unit("u", f"echo ran >> {tmp_path}/runs; {gate.command}"))
    spanning.wait(state="running")
    kept_cursor = service.snapshot()["cursor"]
    backup = Backup(service, request, tmp_path)

    service.do("online", "b")
    lost_cursor = service.snapshot()["cursor"]
    ok(finished.delete())
    mark = f"touch stale; echo $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid"
    lost = submit(service, unit("u", f"{mark}; {gate.command}; echo old"))
    until((tmp_path / "pid").exists)
    backup.restore()

    service.do("properties", "b", add=["fast"])  # the lost cursor's seq comes round again
    with service.stream(after=lost_cursor) as stream:
        assert stream.next() == service.snapshot()
    with service.stream(after=kept_cursor) as stream:
        assert stream.next()["property-add"] == {"fast": "1"}
    twin = submit(service, unit("u", "ls; echo new"))
    assert twin.id == lost.id
    assert twin.wait()["ok"]
    assert twin.output("u") == b"new\n"  # in a sandbox of its own
    process = Path("/proc", (tmp_path / "pid").read_text().strip())
    until(lambda: not process.exists(), "the lost attempt to be killed")
    gate.open()
    assert spanning.wait()["ok"]
    assert (tmp_path / "runs").read_text() == "ran\n"
    assert service.http.get(f"{finished.unit_path('u')}/outputs/out").text.endswith("\n100000\n")


def test_what_is_left_of_the_lost_time_is_not_taken_for_its_twin(
    make_service, scripted_agent, request, tmp_path
):
    def job_name():
        with site.connected() as duties:
            return next(duties)[0]["job_name"]

    def start_work():
        submit(service, unit("u"))
        return agent.next_run(), ok(service.http.post("/v1/pilots", json={"site": "here"}))["id"], job_name()

    service = make_service(db=f"sqlite:///{tmp_path / 'pilotage.db'}")
    agent, site = scripted_agent(service, "a"), ScriptedSite(service, "here")
    agent.connect()
    backup = Backup(service, request, tmp_path)
    old_run, old_pilot, old_job = start_work()
    backup.restore()

    # The connection breaks before the agent has read its welcome, and so it still holds the old attempt.
    hello = {"attempts": [old_run["key"]], "terms": [old_run["term"]]}
    agent.connect(**hello)
    new_run, new_pilot, new_job = start_work()
    assert (new_run["key"], new_pilot) == (old_run["key"], old_pilot)
    assert agent.connect(**hello)["forget"] == [old_run["key"]]
    assert agent.next_run() == new_run
    assert agent.connect(**hello | {"terms": [new_run["term"]]})["forget"] == []

    path = f"/v1/pilots/{new_pilot}"
    refusal(site.api.http.post(f"{path}/job", params={"job_name": old_job}, json={"state": "gone"}), 404)
    refusal(site.api.http.post(f"{path}/launch", params={"job_name": old_job}), 404)
    ok(site.api.http.post(f"{path}/launch", params={"job_name": new_job}))
