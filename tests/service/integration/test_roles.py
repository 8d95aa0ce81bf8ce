"""Tokens, and what each role may do."""

import re

import pytest

from tests.rig.api import ok, refusal

READ = {"nodes", "nodes/summary", "holds", "history", "inventory", "resource.acquire"}
MONITOR = {"drain", "undrain", "online", "offline"}
ADMIN = {"exclude", "include", "properties", "put inventory", "tokens", "new token"}
MAY = {
    "viewer": READ,
    "monitor": READ | MONITOR,
    "user": READ,
    "scheduler": READ,
    "site": READ,
    "agent": set(),
    "admin": READ | MONITOR | ADMIN,
}


def status(client, method, path, body=None):
    with client.http.stream(method, path, json=body) as response:
        return response.status_code


@pytest.mark.parametrize("role", MAY)
def test_a_role_may_do_its_part_and_no_more(api, role):
    client = api.as_role(role, "pilotage-test-role")
    calls = {path: ("GET", f"/v1/{path}") for path in [*READ, "tokens"]}
    for verb in [*MONITOR, "exclude", "include"]:
        calls[verb] = ("POST", f"/v1/nodes/{verb}", {"targets": "1"})
    calls["properties"] = ("POST", "/v1/nodes/properties", {"targets": "1", "add": ["ssd"]})
    calls["put inventory"] = ("PUT", "/v1/inventory", api.get("/v1/inventory"))
    calls["new token"] = ("POST", "/v1/tokens", {"name": "pilotage-test-new", "role": "admin"})
    expected = {name: 403 if name not in MAY[role] else 201 if name == "new token" else 200 for name in calls}
    assert {name: status(client, *call) for name, call in calls.items()} == expected


def test_a_monitor_cannot_touch_the_holds_of_others(api):
    monitor = api.as_role("monitor", "pilotage-test-health")
    api.do("drain", "1", holder="alice", reason="hers")
    before = api.nodes()
    refusal(monitor.post("undrain", "1", all=True), 403)
    refusal(monitor.post("undrain", "1", holder="alice"), 403)
    refusal(monitor.post("drain", "1", holder="alice", reason="mine", update=True), 403)
    assert api.nodes() == before


@pytest.mark.parametrize("token", [None, "wrong"])
def test_every_call_in_the_schema_needs_a_token(api, token):
    stranger = api.with_token(token)
    for path, methods in stranger.get("/openapi.json")["paths"].items():
        expected = 200 if path in ("/healthz", "/readyz") else 401
        for method in methods:
            assert status(stranger, method, re.sub(r"{.*?}", "1", path)) == expected, (method, path)
    assert stranger.http.get("/v1/nodes").headers["www-authenticate"].startswith("Bearer")


def test_a_token_is_shown_once_and_can_be_revoked(api):
    viewer = api.as_role("viewer", "pilotage-test-viewer")
    listing = api.http.get("/v1/tokens")
    assert ("pilotage-test-viewer", "viewer") in [(t["name"], t["role"]) for t in ok(listing)["tokens"]]
    assert viewer.token not in listing.text
    refusal(api.http.post("/v1/tokens", json={"name": "pilotage-test-viewer", "role": "admin"}), 409)
    assert api.http.delete("/v1/tokens/pilotage-test-viewer").status_code == 200
    refusal(viewer.http.get("/v1/nodes"), 401)
    assert "pilotage-test-viewer" in refusal(api.http.delete("/v1/tokens/pilotage-test-viewer"), 404)


def test_revoking_a_token_ends_its_stream(api):
    with api.as_role("viewer", "pilotage-test-viewer").stream() as stream:
        stream.next()
        api.http.delete("/v1/tokens/pilotage-test-viewer").raise_for_status()
        api.do("drain", "1")
        assert all(message["type"] == "bookmark" for message in stream)


def test_an_unknown_role_is_named(api):
    assert "root" in refusal(
        api.http.post("/v1/tokens", json={"name": "pilotage-test-", "role": "root"}), 422
    )
