"""What goes with time, and what never does."""

import hashlib
import os
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from pilotage.protocol.problems import Unavailable
from pilotage_service.engine import files
from tests.rig.api import inventory, ok
from tests.rig.scripted import ScriptedSite
from tests.rig.wait import until
from tests.rig.workloads import submit, unit

SMALL_WINDOWS = {"PILOTAGE_EVENT_WINDOW": "3", "PILOTAGE_HISTORY_WINDOW": "4"}


def test_logs_are_trimmed_but_results_go_only_when_told(make_service, database_url):
    def blobs():
        return {path.name for path in service.home.glob("blobs/??/*")}

    service = make_service(db=database_url, env=SMALL_WINDOWS)
    service.load(inventory("a,b", "0-1", cores="0-1"))
    service.start_agents("a")
    shared = unit("shared", "seq 100000 > out", outputs=["out"])
    finished = submit(service, shared, unit("own", "seq 200000 > out", outputs=["out"]))
    active = submit(service, shared, open=True)
    assert (finished.wait()["ok"], active.wait()["ok"]) == (True, True)
    site = ScriptedSite(service, "here")
    ended, pending = (ok(service.http.post("/v1/pilots", json={"site": "here"}))["id"] for _ in range(2))
    site.report(ended, "gone")
    stray = service.home / "blobs/00" / ("0" * 64)  # as a crash or a restore leaves it
    stray.parent.mkdir(exist_ok=True)
    stray.touch()
    os.utime(stray, (0, 0))
    cursor = service.snapshot()["cursor"]
    for verb in ["online", "offline"] * 3 + ["drain", "undrain"] * 3:
        service.do(verb, "b")

    until(lambda: len(service.get("/v1/history")["history"]) == 4, "the logs to be trimmed")
    with service.stream(after=cursor) as stream:
        assert stream.next()["type"] == "snapshot"
    assert (finished.info()["state"], len(blobs())) == ("done", 3)

    service.kill()
    service.env["PILOTAGE_FORGET_AFTER"] = "1s"
    service.start()
    until(lambda: [pilot["id"] for pilot in service.get("/v1/pilots")["pilots"]] == [pending])
    assert [workload["id"] for workload in service.get("/v1/workloads")["workloads"]] == [active.id]
    still_used = service.http.get(f"{active.unit_path('shared')}/outputs/out").content
    until(lambda: blobs() == {hashlib.sha256(still_used).hexdigest()}, "the other blobs to go")


async def test_a_leader_that_may_be_deposed_stops_removing_blobs(monkeypatch):
    async def remove(hashes):
        for hash in hashes:
            removed.append(hash)
            leader.is_certain, leader.committed.side_effect = False, Unavailable  # it froze

    removed, blobs, state = [], SimpleNamespace(remove=remove), SimpleNamespace(uploads={})
    leader = SimpleNamespace(blobs=blobs, state=state, database=None, is_certain=True, committed=AsyncMock())
    monkeypatch.setattr(files.stored, "blobs_in_use", AsyncMock(return_value=set()))
    with pytest.raises(Unavailable):
        await files._remove_unused(leader, {"a", "b", "c"})
    assert len(removed) == 1
