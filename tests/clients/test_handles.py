from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pilotage import AsyncClient, Client, TimedOut, UnitsFailed, pipeline
from pilotage.protocol.problems import Unavailable
from tests.rig.workloads import unit


@pytest.fixture
def client(cluster):
    with Client(home=cluster.home) as client:
        yield client


def test_a_handle_stands_for_the_units_that_it_added(client, gate):
    first = client.submit(unit("slow", gate.command), open=True)
    second = first.add(unit("step", array="1-16"))
    assert second.wait(60) == {"reached": True, "ok": True, "counts": {"done": 16}}
    for none in (first.select([]), first.add([])):
        assert (none.wait(0)["counts"], none.units(), list(none.as_completed(60))) == ({}, [], [])
        assert none.cancel()["units"] == 0
    assert first.cancel()["units"] == 1
    assert first.workload.wait(60)["counts"] == {"done": 16, "canceled": 1}
    assert first.close()["state"] == "canceled"
    first.delete()
    assert first.id not in [workload["id"] for workload in client.workloads()["workloads"]]


def test_a_timeout_raises_and_says_why(client):
    wide = client.submit(unit("wide", cores=99))
    for wait in (wide.wait, lambda seconds: list(wide.as_completed(seconds))):
        for seconds in (0, 0.1):
            with pytest.raises(TimedOut, match="1 ready; wide: no node is big enough"):
                wait(seconds)


def test_a_pipeline_runs_in_order_in_the_current_folder(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stages = pipeline(
        make={"command": "mkdir sub"},
        nothing=[],
        fill=[{"command": ["touch", Path(name)], "cwd": "sub"} for name in "xy"],
        show={"command": "ls sub"},
    )
    handle = client.submit(stages)
    names = [each["name"] for each in handle.as_completed(60)]
    assert (names[0], sorted(names[1:3]), names[3:]) == ("make", ["fill.0", "fill.1"], ["show"])
    assert handle.stdout("show") == b"x\ny\n"


def test_a_failure_is_checked_read_and_retried(client, gate, tmp_path):
    handle = client.submit(unit("a/b", "echo oh >&2; test -e fixed", cwd=tmp_path))
    with pytest.raises(UnitsFailed, match="a/b failed"):
        handle.wait(60, check=True)
    assert handle.stderr() == b"oh\n"
    (tmp_path / "fixed").touch()
    handle.retry()
    assert handle.wait(60)["ok"]
    assert [attempt["exit_code"] for attempt in handle.attempts()] == [1, 0]


def test_a_key_submits_once(client):
    assert client.submit(unit("a"), key="once").id == client.submit(unit("a"), key="once").id


async def test_callbacks_and_output_on_asyncio(cluster, gate):
    async with AsyncClient(home=cluster.home) as client:
        handle, seen = await client.submit(unit("a", f"echo one; {gate.command}; echo two")), []

        async def note(changed):
            seen.append(changed["state"])
            if changed["state"] == "running":
                async for chunk in handle.follow():
                    seen.append(chunk)
                    gate.open()

        assert (await handle.on_change(note, 60))["ok"]
    assert seen[seen.index("running") :] == ["running", b"one\n", b"two\n", "done"]


def test_calls_outlast_a_restart_and_keep_their_deadline(service, gate):
    service.start_agents("a")
    with Client(home=service.home, timeout=60) as client, ThreadPoolExecutor() as threads:
        handle = client.submit([unit("quick"), unit("slow", gate.command)])
        ended = handle.as_completed(60)
        assert next(ended)["name"] == "quick"
        waiting = threads.submit(handle.wait, 60)
        service.kill()
        with pytest.raises(TimedOut, match="not running"):
            handle.wait(0.1)
        submitting = threads.submit(client.submit, unit("late"))
        service.start()
        gate.open()
        assert [each["name"] for each in ended] == ["slow"]
        assert waiting.result()["counts"] == {"done": 2}
        assert submitting.result().wait(60)["ok"]


def test_nobody_waits_for_a_service_that_never_was(tmp_path):
    with Client(home=tmp_path) as client, pytest.raises(Unavailable, match="found no service"):
        client.workload(1).wait()


def test_followed_output_stays_with_its_attempt_after_a_break(cluster, tmp_path):
    script = f"echo start of $PILOTAGE_ATTEMPT; until [ -e {tmp_path}/go ]; do sleep 0.02; done"
    command = f"{script}; echo end of $PILOTAGE_ATTEMPT; [ $PILOTAGE_ATTEMPT = 2 ]"
    with Client(home=cluster.home) as client:
        handle = client.submit({"command": command, "retries": 1})
        following = handle.run(handle._following(None, "stdout", None))
        chunks = client.stream(following)
        assert next(chunks) == b"start of 1\n"
        chunks.close()
        (tmp_path / "go").touch()
        handle.wait(60, check=True)
        assert b"".join(client.stream(following)) == b"end of 1\n"
