"""Whatever a token holds open ends with it."""

import json
import secrets

import pytest

from tests.rig.api import ok
from tests.rig.capped import Wire, channel, frame, head
from tests.rig.furnished import file
from tests.rig.scripted import ScriptedAgent, ScriptedSite
from tests.rig.workloads import submit, unit


@pytest.fixture
def doomed(furnished):
    """An admin's client, with `revoke`."""
    name = f"doomed-{secrets.token_hex(4)}"
    client = furnished.as_role("admin", name)
    client.revoke = lambda: ok(furnished.http.delete(f"/v1/tokens/{name}"))
    return client


def test_every_stream_in_the_schema_ends(furnished, doomed):
    paths = [
        furnished.things.filled(path)
        for path, methods in furnished.get("/openapi.json")["paths"].items()
        if "text/event-stream" in str(methods)
    ]
    assert len(paths) >= 4
    paths.append(f"{furnished.things.workload.unit_path('ready')}/stdout?follow=true")
    wires = [Wire(furnished, head("GET", path, doomed.token, Connection="close")) for path in paths]
    assert {wire.status() for wire in wires} == {200}
    doomed.revoke()
    assert all(wire.rest() for wire in wires)


def test_a_wait_ends(furnished, doomed):
    wire = Wire(furnished, head("POST", f"{furnished.things.workload.path}/wait", doomed.token))
    doomed.get("/v1/nodes")
    doomed.revoke()
    assert wire.status() == 401


def test_a_request_whose_body_comes_afterwards_is_refused(furnished, doomed):
    body = json.dumps({"name": "heir", "role": "admin"}).encode()
    wire = Wire(furnished, head("POST", "/v1/tokens", doomed.token, Content_Length=len(body)))
    doomed.get("/v1/nodes")
    doomed.revoke()
    wire.send(body)
    assert wire.status() == 401
    assert "heir" not in str(furnished.get("/v1/tokens"))


def test_a_download_that_nobody_reads_is_broken_off(furnished, doomed):
    data = bytes(32 * 2**20)
    large = file("", data, inline=False)
    ok(doomed.http.put(f"/v1/blobs/{large['hash']}", content=data))
    workload = submit(doomed, unit("u", cores=7, inputs=["large"]), files={"large": [large]})
    agent = channel(furnished, doomed.token, ScriptedAgent(doomed, "reader", cores="0-6").hello)
    agent.until(b'"run"')
    wire = Wire(
        furnished, head("GET", f"/v1/blobs/{large['hash']}?workload={workload.id}&unit=0", doomed.token)
    )
    assert wire.status() == 200
    doomed.revoke()
    assert len(wire.rest()) < len(data)


def test_the_channel_of_a_silent_agent_closes(furnished, doomed):
    wire = channel(furnished, doomed.token, ScriptedAgent(doomed, "silent", cores="0-8").hello)
    wire.until(b'"rank"')
    doomed.revoke()
    assert wire.until(b"the token was revoked")
    workload = submit(furnished, unit("only-for-it", cores=9))
    assert workload.unit("only-for-it")["state"] == "ready"


def test_a_hello_after_the_end_of_its_pilot_is_refused(furnished):
    site = ScriptedSite(furnished, "brief")
    pilot = ok(furnished.http.post("/v1/pilots", json={"site": "brief"}))["id"]
    wire = channel(furnished, site.launch(pilot).token)
    assert wire.status() == 101
    ok(furnished.http.post(f"/v1/pilots/{pilot}/cancel"))
    site.report(pilot, "gone")
    wire.send(frame(ScriptedAgent(None, "late").hello))
    assert wire.until(b"the token was revoked")
    assert "late" not in furnished.nodes()
