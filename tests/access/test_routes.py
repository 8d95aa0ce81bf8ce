"""Every route of the application, with every role. A new one fails until `RULES` says who may use it."""

import re
from pathlib import Path
from typing import get_args

import pytest

from pilotage.protocol.tokens import Role
from pilotage_service.api.app import App
from tests.rig.api import ok, refusal
from tests.rig.capped import channel
from tests.rig.scripted import ScriptedSite

ANYONE, READERS = "anyone", "viewer monitor user scheduler site"
RULES = {  # who, beside an admin
    r"GET /(healthz|readyz|openapi.json|docs|web|)": ANYONE,
    r"GET /v1/(resource.acquire|inventory|nodes|nodes/summary|nodes/units|holds|history)": READERS,
    r"GET /v1/(overview|ranks|sites|pilots|pilots/{id}|workloads|workloads/{id})": READERS,
    r"GET /metrics|POST /v1/(nodes/wait|logins|session)|DELETE /v1/session": READERS,
    r"POST /v1/nodes/(drain|undrain|online|offline)": "monitor",
    r"POST /v1/(workloads|pilots|blobs/missing)|DELETE /v1/workloads/{id}|\w+ /v1/workloads/{id}/.+": "user",
    r"GET /v1/schedulers/{name}/queue|POST /v1/placements": "scheduler",
    r"POST /v1/pilots/{id}/(launch|job)|\w+ /v1/sites/{name}.*": "site",
    r"POST /v1/pilots/{id}/cancel": "user site",
    r"PUT /v1/blobs/{hash}": "user agent",
    r"GET /v1/blobs/{hash}": "agent site",
    r"GET /v1/blobs|POST /v1/agents/{id}/goodbye|CHANNEL /v1/agents/channel": "agent",
    r"POST /v1/nodes/(exclude|include|properties)|PUT /v1/(inventory|ranks)|\w+ /v1/tokens.*": "",
}
CALLS = [
    f"{method} {route.path}"
    for route in App(engine=None).routes
    for method in getattr(route, "methods", None) or ["CHANNEL" if hasattr(route, "endpoint") else "GET"]
    if method != "HEAD"
]


def rule_of(call):
    rules = [roles for pattern, roles in RULES.items() if re.fullmatch(pattern, call)]
    assert len(rules) == 1, f"{call} needs one line in RULES"
    return rules[0]


def verdict(service, client, call):
    """With ids that nothing has, so that no call changes anything, and no owner is in the way."""
    method, path = call.split()
    if method == "CHANNEL":
        wire = channel(service, client.token, path=path)
        status = wire.status()
        wire.close()
    else:
        with client.http.stream(method, re.sub("{.*?}", "404", path)) as response:
            status = response.status_code
    assert status < 500, call
    return status if status in (401, 403) else "admitted"


@pytest.mark.parametrize("role", get_args(Role))
def test_a_role_may_use_its_routes_and_no_others(furnished, role):
    client = furnished.as_role(role, f"any-{role}")
    may = {call: role == "admin" or bool({role, ANYONE} & set(rule_of(call).split())) for call in CALLS}
    expected = {call: "admitted" if may[call] else 403 for call in CALLS}
    assert {call: verdict(furnished, client, call) for call in CALLS} == expected


@pytest.mark.parametrize("token", [None, "unknown", "revoked"])
def test_only_public_routes_need_no_valid_token(furnished, token):
    client = furnished.with_token(token)
    if token == "revoked":
        client = furnished.as_role("admin", "former")
        furnished.http.delete("/v1/tokens/former").raise_for_status()
    expected = {call: "admitted" if rule_of(call) == ANYONE else 401 for call in CALLS}
    assert {call: verdict(furnished, client, call) for call in CALLS} == expected


def test_an_admins_session_may_only_do_what_the_dashboard_does(furnished):
    session = furnished.with_token(ok(furnished.http.post("/v1/session"))["token"])
    changes = [call for call in CALLS if not call.startswith("GET") and not call.endswith("/session")]
    admitted = {call.rpartition("/")[2] for call in changes if verdict(furnished, session, call) != 403}
    assert admitted == {"drain", "undrain", "exclude", "include", "cancel", "retry", "explain"}


def test_the_manual_names_every_call():
    manual = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    named = {f"{method} {path}" for method, path in re.findall(r"`([A-Z]+) (/[\w/.{}]+)", manual)}
    paths = App(engine=None).openapi()["paths"]
    assert named == {f"{method.upper()} {path}" for path in paths for method in paths[path]}


BODIES = {
    "POST /v1/workloads/{id}/units": {"units": [{"command": "true"}]},
    "POST /v1/workloads/{id}/files": {"hashes": []},
    "POST /v1/pilots/{id}/job": {"state": "gone"},
    "PUT /v1/sites/{name}": {"launcher": "other"},
}


def test_what_has_an_owner_is_closed_to_others_of_its_role(furnished):
    others = {role: furnished.as_role(role, f"other-{role}") for role in ("user", "agent")}
    others["site"] = ScriptedSite(furnished, "other-site").api
    owned = [call for call in CALLS if re.search("/(workloads|pilots|sites|agents)/{", call)]
    attempts = [(call, role) for call in owned if rule_of(call) != READERS for role in rule_of(call).split()]
    assert len(attempts) > 20
    for call, role in attempts:
        method, path = call.split()
        response = others[role].http.request(method, furnished.things.filled(path), json=BODIES.get(call))
        assert "belongs to" in refusal(response, 403), call
