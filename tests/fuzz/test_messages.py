"""Sound messages, spoiled in a few places: a real service takes or refuses each, and goes on leading."""

import json
import secrets

import pytest
from hypothesis import Phase, given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosedOK
from websockets.sync.client import connect

from pilotage.protocol.channel import CHANNEL_PATH
from tests.rig.api import inventory, ok
from tests.rig.furnished import file, furnish
from tests.rig.fuzzing import examples, spoiled, unstorable
from tests.rig.scripted import ScriptedAgent, place
from tests.rig.service import Service
from tests.rig.workloads import submit, unit

UNSHRUNK = {"phases": [Phase.generate]}  # the service remembers, so an example cannot be repeated
FILE = file("out/a", b"data")


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory, postgres_if_any):
    db = postgres_if_any and postgres_if_any.new_database()
    with Service(tmp_path_factory.mktemp("fuzzed") / "home", db) as service:
        furnish(service).agent.disconnect()
        yield service
        assert service.stop() == 0
        service.start()  # it can load all that it took


def strictly(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON: {text[:500]}"))


def check(service, logged, *paths):
    for path in paths:
        strictly(service.http.get(path).raise_for_status().text)
    assert not any(word in service.log[logged:] for word in ("Traceback", "ERROR", "reloading")), service.log[
        logged:
    ]


def open_channel(service):
    headers = {"Authorization": f"Bearer {service.token}"}
    return connect(f"ws://127.0.0.1:{service.port}{CHANNEL_PATH}", additional_headers=headers, proxy=None)


def answer(socket, message, expected):
    """The first message with the expected key, or None after a clean refusal."""
    socket.send(message if isinstance(message, bytes) else json.dumps(message))
    while expected not in (reply := strictly(socket.recv(30))):
        if "refused" in reply:
            assert reply["refused"].isprintable() and len(reply["refused"]) < 4000
            with pytest.raises(ConnectionClosedOK):
                socket.recv(30)
            return None
    return reply


HELLO = ScriptedAgent(
    None, "host", agent="id", gpus="0", age=1.5, cached=["0" * 16], attempts=[[1, 0, 1]]
).hello


@examples(60, **UNSHRUNK)
@given(spoiled(HELLO | {"attributes": {"Requirements": "true", "Disk": "3"}}) | st.binary(max_size=8))
def test_hellos(fuzzed, hello):
    logged = len(fuzzed.log)
    with open_channel(fuzzed) as socket:
        if answer(socket, hello, "rank"):
            check(fuzzed, logged, "/v1/nodes")
            assert answer(socket, {"number": 1, "goodbye": True}, "ack")
    check(fuzzed, logged, "/readyz")


def report_on(key):
    result = {"key": key, "outcome": "failed", "started": 1.0, "ended": 2.0, "exit_code": 1, "signal": 9}
    result |= {"reason": "why", "stdout": {"data": "AAAA", "overflow": "/f"}, "stderr": {"blob": "0" * 64}}
    return {
        "number": 1,
        "queue": 2,
        "steps": [{"key": list(key), "state": "running", "time": 1.0}],
        "results": [result | {"outputs": [dict(FILE)], "checkpoint": [dict(FILE)]}],
        "returned": [list(key)],
        "peeked": [{"id": 0, "data": "AAAA"}],
        "cached": ["a"],
        "uncached": ["b"],
        "empty": 1,
    }


@examples(60, **UNSHRUNK)
@given(st.data())
def test_reports(fuzzed, data):
    logged, name = len(fuzzed.log), secrets.token_hex(8)
    workload = submit(fuzzed, unit("u", outputs=["out"]), scheduler="by-hand")
    with open_channel(fuzzed) as socket:
        rank = answer(socket, HELLO | {"agent": name, "host": name}, "rank")["rank"]
        assert place(fuzzed, workload, 0, rank)["accepted"]
        if not answer(socket, data.draw(spoiled(report_on([workload.id, 0, 1]))), "ack"):
            assert not workload.attempts("u")
    check(fuzzed, logged, *(f"{workload.path}/{rest}" for rest in ("units", "outputs", "units/u/attempts")))
    assert workload.output("u", "stderr") == b""
    ok(fuzzed.http.post(f"/v1/agents/{name}/goodbye"))


NEEDS = {
    "cores": 1,
    "gpus": 0,
    "memory": "1G",
    "nodes": 1,
    "priority": 1,
    "retries": 1,
    "timeout": 5.0,
    "runtime": 5,
}
FIRST = unit(
    "a",
    ["x", "{{index}}"],
    array="0-1",
    stage="s",
    env={"A": "b"},
    inputs=["in > to"],
    outputs=["o"],
    **NEEDS,
)
SECOND = unit(
    "b", after=["s"], inputs=["a:o"], requirements="true", rank="1", attributes={"N": [1.5]}, cluster="c"
)
BODIES = {
    "POST /v1/workloads": {
        "name": "w",
        "units": [FIRST, SECOND],
        "files": {"in": [file("", b"x")]},
        "pilots": [1],
    },
    "PUT /v1/inventory": inventory("n[0-3]", "0-3") | {"scheduling": {"graph": [1.5, "a"]}},
    "POST /v1/nodes/drain": {"targets": "n1", "reason": "r", "holder": "h", "at": 4e9, "until": 5e9},
    "POST /v1/placements": [{"workload": 1, "unit": 1, "attempt": 1, "ranks": [4]}],
    "PUT /v1/sites/hpc": {
        "launcher": "l",
        "values": {"a": "b"},
        "defaults": {"walltime": 9},
        "revision": "r",
    },
    "POST /v1/pilots/1/job": {"state": "unknown", "job": "j", "reason": "r", "stderr": "e"},
    "PUT /v1/ranks": {"pre_job_rank": "1", "post_job_rank": "2"},
}


@pytest.mark.parametrize("call", BODIES)
def test_bodies(fuzzed, call):
    """Deeper than Schemathesis gets, which seldom makes a sound workload or R."""
    assert fuzzed.http.request(*call.split(), json=BODIES[call]).is_success

    def send(body):
        logged = len(fuzzed.log)
        reply = fuzzed.http.request(*call.split(), content=json.dumps(body))
        assert reply.status_code < 500, reply.text
        assert reply.is_success or reply.json()["detail"].isprintable()
        check(
            fuzzed,
            logged,
            *(["/v1/inventory", "/v1/sites", "/v1/workloads?limit=1"] if reply.is_success else []),
        )

    for body in unstorable(BODIES[call]):
        send(body)
    examples(20, **UNSHRUNK)(given(spoiled(BODIES[call]))(send))()
