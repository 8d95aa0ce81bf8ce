"""A Postgres that is slow, out of reach, down, or taken over by another service."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.rig.api import inventory, refusal
from tests.rig.postgres import PrivatePostgres, binaries
from tests.rig.proxy import Proxy
from tests.rig.stream import content
from tests.rig.wait import until

SETTINGS = {"PILOTAGE_ADMIN_TOKEN": "the-token-of-both-services"}


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def proxy(database):
    with Proxy(database) as proxy:
        yield proxy


@pytest.fixture
def service(make_service, proxy):
    return with_nodes(make_service(db=proxy.url, env=SETTINGS | {"PGSSLMODE": "disable"}))


def with_nodes(service):
    service.load(inventory("n[0-3]", "0-3"))
    service.do("online", "0-3")
    return service


def begin(service, method, path, body=None):
    """Send a request whole. Gives a function that waits for its status and body."""
    connection = HTTPConnection("127.0.0.1", service.port, timeout=60)
    headers = {"Authorization": f"Bearer {service.token}", "Content-Type": "application/json"}
    connection.request(method, path, body and json.dumps(body), headers)

    def finish():
        with closing(connection):
            response = connection.getresponse()
            return response.status, json.load(response)

    return finish


def begin_delayed_drain(service, proxy, rank, reply=False):
    proxy.hold(b"a delayed commit", reply=reply)
    finish = begin(service, "POST", "/v1/nodes/drain", {"targets": rank, "reason": "a delayed commit"})
    until(proxy.holding.is_set, "the commit to reach the proxy")
    return finish


def has_ended_in_silence(stream):
    return all(message["type"] == "bookmark" for message in stream)


def test_a_delayed_commit_is_not_overtaken(service, proxy):
    with service.stream() as stream:
        seq = stream.next()["seq"]
        first = begin_delayed_drain(service, proxy, "0")
        second = begin(service, "POST", "/v1/nodes/drain", {"targets": "1"})
        service.get("/healthz")
        proxy.restore()
        assert first() == (200, {"seq": seq + 1, "changed": "0"})
        assert second() == (200, {"seq": seq + 2, "changed": "1"})
        assert [content(delta) for delta in stream.through(seq + 2)] == [{"down": "0"}, {"down": "1"}]


def test_a_commit_that_fails_is_never_seen(service, proxy):
    before = service.snapshot()
    with service.stream(after=before["cursor"]) as stream:
        drain = begin_delayed_drain(service, proxy, "0")
        read = begin(service, "GET", "/v1/holds")
        service.get("/healthz")
        proxy.cut()
        assert drain()[0] == 503
        status, page = read()
        assert status == 503 or page["holds"] == []
        assert has_ended_in_silence(stream)
    proxy.restore()
    until(service.is_ready)
    assert service.snapshot() == before


def test_a_commit_whose_answer_is_lost_reaches_the_stream_after_a_reload(service, proxy):
    cursor = service.snapshot()["cursor"]
    drain = begin_delayed_drain(service, proxy, "0", reply=True)
    proxy.cut()
    assert drain()[0] == 503
    proxy.restore()
    until(service.is_ready)
    service.do("drain", "0")  # as a client would repeat it
    seq = service.do("drain", "1")["seq"]
    with service.stream(after=cursor) as stream:
        assert [content(delta) for delta in stream.through(seq)] == [{"down": "0"}, {"down": "1"}]


def test_promise_6_a_service_that_cannot_prove_it_leads_closes_its_streams(service, proxy):
    with service.stream() as stream:
        stream.next()
        proxy.hold()  # no error tells it: the store only falls silent
        assert has_ended_in_silence(stream)
    assert not service.is_ready()
    proxy.restore()
    until(service.is_ready)
    assert service.do("drain", "0")["changed"] == "0"


@pytest.mark.skipif(not binaries(), reason="needs a Postgres that it may stop")
def test_writes_get_503_while_postgres_is_down_and_the_service_recovers(make_service):
    with PrivatePostgres() as postgres:
        service = with_nodes(make_service(db=postgres.new_database()))
        service.do("drain", "0")
        before = service.snapshot()
        postgres.stop()
        for _ in range(2):
            refusal(service.post("drain", "1"), 503)
        assert [service.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        postgres.start()
        until(service.is_ready)
        assert service.snapshot() == before
        assert service.do("drain", "1") == {"seq": before["seq"] + 1, "changed": "1"}


def test_a_deposed_leader_cannot_commit(make_service, service, proxy, database):
    blobs = ["--blobs", service.home / "blobs"]
    standby = make_service(db=database, env=SETTINGS, args=blobs, start=False).start(ready=False)
    refusal(standby.post("drain", "3"), 503)
    cursor = service.snapshot()["cursor"]
    with service.stream(after=cursor) as stream:
        drain = begin_delayed_drain(service, proxy, "0")
        service.pause()
        until(standby.is_ready, "the standby to take over")
        proxy.restore()
        service.resume()
        assert drain()[0] == 503
        assert has_ended_in_silence(stream)
    refusal(service.post("drain", "2"), 503)
    seq = standby.do("drain", "1")["seq"]
    standby.stop()
    until(service.is_ready, "the first service to lead again")
    assert [hold["host"] for hold in service.get("/v1/holds")["holds"]] == ["n1"]
    with service.stream(after=cursor) as stream:
        assert [content(delta) for delta in stream.through(seq)] == [{"down": "1"}]
