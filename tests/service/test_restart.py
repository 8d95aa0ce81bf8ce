"""What survives the end of the process."""

import itertools
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx

from tests.rig.api import inventory
from tests.rig.fold import Fold, ids
from tests.rig.stream import content
from tests.rig.wait import until


def test_promise_3_what_was_sent_or_acknowledged_survives_kill_9(make_service, database_url):
    service = make_service(db=database_url)
    service.load(inventory("n[0-9999]", "0-9999"))
    service.do("online", "0-9999")
    ranks, acknowledged, seen = itertools.count(), set(), Fold()

    def drain():
        with suppress(httpx.TransportError):
            while True:
                acknowledged.update(ids(service.do("drain", str(next(ranks)))["changed"]))

    def follow(stream):
        with suppress(httpx.TransportError):
            for message in stream:
                seen.apply(message)

    with service.stream() as stream, ThreadPoolExecutor(9) as threads:
        tasks = [threads.submit(follow, stream), *(threads.submit(drain) for _ in range(8))]
        try:
            until(lambda: len(acknowledged) >= 100 and seen.sets.get("down"))
        finally:
            service.kill()
    for task in tasks:
        task.result()
    service.start()
    state = Fold.of(service.snapshot())
    assert state.sets["down"] >= acknowledged | seen.sets["down"]
    with service.stream(after=seen.cursor) as stream:
        seq = service.do("drain", "9999")["seq"]
        for message in stream.through(seq):
            assert message["type"] == "delta"
            seen.apply(message)
    assert seen == Fold.of(service.snapshot())


def test_promise_5_a_stream_resumes_across_restarts(make_service, database_url):
    service = make_service(db=database_url)
    service.load(inventory("n[0-3]", "0-3"))
    service.do("online", "0-3")
    cursor = service.snapshot()["cursor"]
    for rank, end in [("0", service.kill), ("1", service.stop)]:
        service.do("drain", rank)
        end()
        service.start()
    seq = service.do("drain", "2")["seq"]
    for options in [{"after": cursor}, {"sse": True, "headers": {"Last-Event-ID": cursor}}]:
        with service.stream(**options) as stream:
            assert [content(delta) for delta in stream.through(seq)] == [{"down": rank} for rank in "012"]


def test_promise_5_a_cursor_from_before_a_restored_backup_gets_a_snapshot(make_service, tmp_path):
    service = make_service(db=None)
    service.load(inventory("n[0-3]", "0-3"))
    service.do("online", "0-3")
    service.stop()
    backup = shutil.copytree(service.home, tmp_path / "backup")
    service.start().do("drain", "0")
    lost = service.snapshot()
    restored = make_service(home=backup, db=None)
    for rank in "12":  # the same seq comes round again, with another meaning
        with restored.stream(after=lost["cursor"]) as stream:
            assert stream.next() == restored.snapshot()
        restored.do("drain", rank)
    with restored.stream(after=lost["cursor"]) as stream:
        assert stream.next() == restored.snapshot()


def test_a_restart_changes_nothing_that_can_be_read(make_service, database_url):
    service = make_service(db=database_url)
    service.load(inventory("n[0-3],n0", "0-4", gpu="0") | {"scheduling": {"opaque": ["\x00", 1.5]}})
    service.do("online", "0-1", busy=True)
    service.do("drain", "1-2", reason="\u00e9t\u00e9")
    service.do("drain", "2", holder="another")
    service.do("exclude", "3", reason="loan")
    service.do("properties", "0,2", add=["ssd"])
    viewer = service.as_role("viewer", "dashboard")
    revoked = service.as_role("viewer", "former")
    service.http.delete("/v1/tokens/former").raise_for_status()

    def everything():
        paths = ["nodes", "holds", "history", "inventory"]
        return viewer.snapshot(), service.token, [viewer.get(f"/v1/{path}") for path in paths]

    before = everything()
    service.kill()
    service.start()
    assert everything() == before
    assert revoked.http.get("/v1/nodes").status_code == 401


def test_a_drain_outlasts_an_exclusion_and_a_restart(service):
    service.load(inventory("n1", "1"))
    service.do("online", "n1")
    service.do("drain", "n1", reason="bad DIMM")
    cursor = service.snapshot()["cursor"]
    service.do("exclude", "n1", reason="on loan")
    service.kill()
    assert service.start().nodes()["n1"]["state"] == "excluded"
    seq = service.do("include", "n1")["seq"]
    node = service.nodes()["n1"]
    assert (node["state"], [hold["reason"] for hold in node["holds"]]) == ("drained", ["bad DIMM"])
    with service.stream(after=cursor) as stream:
        assert [content(delta) for delta in stream.through(seq)] == [{"exclude": "1"}, {"include": "1"}]


def test_drains_follow_their_hosts_into_a_smaller_reordered_inventory(make_service, database_url):
    service = make_service(db=database_url)
    service.load(inventory("n[0-9]", "0-9"))
    service.do("online", "0-9")
    service.do("drain", "2,9")
    service.load(inventory("n[9,5,4,2]", "0-3"))
    service.kill()
    nodes = service.start().nodes().values()
    assert [(node["host"], node["state"]) for node in nodes] == [
        ("n9", "drained"),
        ("n5", "up"),
        ("n4", "up"),
        ("n2", "drained"),
    ]


def test_one_sigterm_ends_idle_streams_and_the_process(service):
    with ExitStack() as stack:
        streams = [stack.enter_context(service.stream(sse=n % 2)) for n in range(10)]
        for stream in streams:
            stream.next()
        assert service.stop() in (0, -signal.SIGTERM)
        for stream in streams:  # a stream that was cut, and not ended, would raise
            assert all(message["type"] == "bookmark" for message in stream)
    assert "Traceback" not in service.log
