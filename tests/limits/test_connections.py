"""Clients that are many, idle, slow or unknown, against a service with little memory."""

import itertools
import resource
import socket

import pytest

from pilotage.protocol.limits import MAX_CHANNEL_BYTES
from pilotage_service.api.limits import MAX_FAILED_LOGINS, MAX_PIPELINED, allow_open_files
from tests.rig.api import ok, refusal
from tests.rig.capped import Wire, capped, channel, frame, head
from tests.rig.scripted import ScriptedAgent
from tests.rig.service import Service
from tests.rig.wait import until
from tests.rig.workloads import submit, unit

FILES = 256  # so 224 connections, and 112 streams a token


@pytest.fixture(scope="module")
def small_service(tmp_path_factory):
    wrapper = capped(512, files=(FILES, FILES), FAILED_LOGIN_DELAY=3600, MAX_UNREAD_ORDERS=5)
    with Service(tmp_path_factory.mktemp("small") / "home", wrapper=wrapper) as service:
        yield service


@pytest.fixture
def small(small_service):
    yield small_service
    until(small_service.is_ready)
    assert "Traceback" not in small_service.log


@pytest.fixture
def wires():
    yield (opened := [])
    for wire in opened:
        wire.close()


def subscribe(service, token):
    return Wire(service, head("GET", "/v1/resource.acquire", token))


def test_a_cluster_of_agents_and_subscribers_may_share_an_address_and_a_token(make_service, wires):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if 0 <= hard < 4096:
        pytest.skip("needs 4,096 open files")
    allow_open_files()
    service = make_service(wrapper=capped(files=(1024, hard)))
    hello = ScriptedAgent(service, "").hello
    wires += [
        channel(service, service.token, hello | {"agent": f"a{n}", "host": f"n{n}"}) for n in range(2000)
    ]
    assert all(wire.until(b'"rank"') for wire in wires)
    wires += [subscribe(service, service.token) for _ in range(1000)]
    assert all(wire.until(b'"snapshot"') for wire in wires[2000:])
    service.do("properties", "7", add=["seen"])
    assert all(wire.until(b'"seen"') for wire in wires[2000:])


def test_one_token_has_only_so_many_streams_and_waits(small, wires):
    greedy = small.as_role("user", "greedy")
    workload = submit(greedy, unit("never"))
    wires += [subscribe(small, greedy.token) for _ in range(112)]
    assert all(wire.until(b'"snapshot"') for wire in wires)
    assert "112" in refusal(greedy.http.get("/v1/resource.acquire"), 429)
    refusal(workload.post("wait"), 429)
    refusal(greedy.http.get(f"{workload.unit_path('never')}/stdout?follow=true"), 429)
    assert workload.info() and small.snapshot()
    wires.pop().close()
    until(lambda: workload.post("wait", timeout=0).is_success, "room for a wait")


def test_silent_connections_give_way_and_streams_do_not(small, wires):
    with small.stream() as stream:
        stream.next()
        for data in itertools.islice(itertools.cycle([b"", b"GET /", head("GET", "/healthz")]), 2 * FILES):
            wires.append(Wire(small, data))
        assert small.get("/v1/nodes")
        assert wires[0].rest() == b""
        small.load({"version": 1, "execution": {"R_lite": [], "nodelist": []}, "scheduling": "new"})
        assert stream.next_change()


def test_a_service_that_is_full_says_so(small, wires):
    tokens = [small.as_role("viewer", f"crowd-{number}").token for number in range(4)]
    for token in itertools.islice(itertools.cycle(tokens), 224):
        wires.append(subscribe(small, token))
        assert wires[-1].status() == 200
    wires.append(Wire(small))
    assert wires[-1].status() == 503 and b"most connections, 224" in wires[-1].rest()


def test_failed_logins_are_slowed_and_valid_tokens_are_not(small, wires):
    wires.append(wire := Wire(small, head("GET", "/v1/nodes", "a-wrong-token") * MAX_PIPELINED))
    until(lambda: "slowing down failed logins" in small.log)
    assert small.get("/v1/nodes")
    wire.socket.shutdown(socket.SHUT_WR)
    assert MAX_FAILED_LOGINS <= wire.rest().count(b" 401 ") < MAX_PIPELINED
    assert "a-wrong-token" not in small.log


@pytest.mark.parametrize(
    ("start", "more"),
    [
        (b"GET /", b"a"),
        (b"GET / HTTP/1.1\r\nA: ", b"a"),
        (b"GET / HTTP/1.1\r\n", b"A: a\r\n"),
        (head("POST", "/v1/nodes/drain", Transfer_Encoding="chunked") + b"0\r\n", b"Trailer: a\r\n"),
    ],
    ids=["path", "header", "headers", "trailers"],
)
def test_an_endless_head_is_cut_off(small, wires, start, more):
    wires.append(wire := Wire(small, start))
    assert not all(wire.send(more * 2**14) for _ in range(2**12))
    assert b" 431 " in wire.rest()


def test_requests_may_queue_on_a_connection_but_not_without_end(small, wires):
    request, last = head("GET", "/healthz"), head("GET", "/healthz", Connection="close")
    wires.append(wire := Wire(small, request * MAX_PIPELINED + last))
    assert wire.rest().count(b" 200 ") == MAX_PIPELINED + 1
    wires.append(wire := Wire(small))
    assert not all(wire.send(request * MAX_PIPELINED) for _ in range(2000))


def test_an_agents_message_has_a_largest_size(small, wires):
    wires.append(wire := channel(small, small.token, "x" * MAX_CHANNEL_BYTES))
    assert b"exceeds limit" in wire.rest()


def test_an_agent_that_does_not_read_is_hung_up_on(small, wires):
    wires.append(wire := channel(small, small.token, ScriptedAgent(small, "deaf", cores="0-15").hello))
    wire.until(b'"rank"')
    submit(small, unit("more-than-a-socket-holds", ["x" * 100_000] * 15, array="1-16"))

    def is_away():
        wire.send(frame({"number": 1}))
        return 'pilotage_agents{state="away"} 1.0' in small.http.get("/metrics").text

    until(is_away)


def test_idle_and_slow_clients_are_dropped_and_patient_ones_are_not(make_service, wires):
    service = make_service(db=None, wrapper=capped(HEAD_SECONDS=1, IDLE_SECONDS=1.5, HELLO_SECONDS=1))
    workload = submit(service, unit("never"))
    drain = head("POST", "/v1/nodes/drain", service.token, Content_Length=10**6)
    waiting = Wire(service, head("POST", f"{workload.path}/wait", service.token))
    silent, idle, mute_agent = (
        Wire(service),
        Wire(service, head("GET", "/healthz")),
        channel(service, service.token),
    )
    dripping = {
        Wire(service, b"GET / HTTP/1.1\r\nA: "): (b"a", 408),
        Wire(service, drain): (b" ", 408),
        Wire(service, head("POST", "/v1/nodes/drain", Content_Length=10**6)): (b" ", 401),
        Wire(service, head("GET", "/healthz")): (b"\r\n", 200),
    }
    wires += [waiting, silent, idle, mute_agent, *dripping]
    until(lambda: not sum(wire.send(drop) for wire, (drop, _) in dripping.items()), "all to be dropped")
    assert [wire.status() for wire in dripping] == [status for _, status in dripping.values()]
    assert silent.rest() == b"" and idle.rest().count(b"HTTP/1.1") == 1 and mute_agent.rest()
    ok(workload.post("cancel"))
    assert waiting.status() == 200
    assert "Traceback" not in service.log
