"""Bad input, roles and ownership."""

import codecs
import json

import pytest
from websockets.exceptions import InvalidStatus

from tests.rig.api import ok, refusal
from tests.rig.workloads import Workload, submit, unit

LATER_UNIT_KEYS = ["requirements", "rank", "attributes", "cluster"]

BAD_UNITS = [
    ([unit("x", after=["y"]), unit("y", after_any=["x"])], ["cycle", "x -> y -> x"]),
    ([unit("x", stage="s", after=["s"])], ["cycle", "x", "s"]),
    ([unit("twin"), unit("twin")], ["twin", "duplicate"]),
    ([unit("x", array="1-2"), unit("x.2")], ["x.2", "duplicate"]),
    ([unit("prep"), unit("x", after=["perp"])], ["'x'", "perp", "prep"]),
    ([unit("x", core=2)], ["'x'", "'core'", "'cores'"]),
    ([{"name": "x"}], ["'x'", "command"]),
    ([unit("x", array="0-1"), unit("y", array="0-2", after_each=["x"])], ["'y'", "index 2"]),
    ([unit("x"), unit("y", array="0-2", after_each=["x"])], ["'y'", "after_each"]),
    ([unit("x", array="0-4000000000")], ["'x'", "array"]),
    *(([unit("x", command)], ["'x'", "command"]) for command in ("", [], [""], [1], "a\0b")),
    *(
        ([unit("x", **{key: value})], ["'x'", key])
        for key, values in {
            "cores": [0, -1, 1.5, "2", True, 2**70],
            "gpus": [-1],
            "memory": [0, "lots"],
            "timeout": [0, "soon"],
            "retries": [-1],
            "array": ["", "5-1"],
            "after": ["x"],
            "env": [{"A=B": "c"}, {"A": 1}],
        }.items()
        for value in values
    ),
    *(([unit("x", **{key: 1})], ["'x'", key]) for key in LATER_UNIT_KEYS),
]


def test_a_bad_unit_is_named_with_the_cause_and_nothing_is_stored(cluster):
    workload = submit(cluster, open=True)
    for units, words in BAD_UNITS:
        for path in ("/v1/workloads", f"{workload.path}/units"):
            detail = refusal(cluster.http.post(path, json={"units": [unit("fine"), *units]}), 422)
            assert all(word in detail for word in words), (units, detail)
    assert cluster.get("/v1/workloads", limit=1)["workloads"] == [workload.info()]
    assert workload.units() == {}


@pytest.mark.parametrize(
    "key, value", [("binding", "soon"), ("pilots", [99]), ("max_failures", 0), ("unit", [])]
)
def test_a_bad_key_of_a_workload_is_named(cluster, key, value):
    assert key in refusal(cluster.http.post("/v1/workloads", json={"units": [unit("u")], key: value}), 422)


def test_a_body_must_be_json_but_may_have_a_byte_order_mark(cluster):
    def post(content):
        return cluster.http.post(
            "/v1/workloads", content=content, headers={"Content-Type": "application/json"}
        )

    assert "line 2" in refusal(post(b'{"units":\n[}'), 422)
    refusal(post(b'{"units": [{"command": "\\ud800"}]}'), 422)
    assert ok(post(codecs.BOM_UTF8 + json.dumps({"units": [unit("u")]}).encode() + b"\r\n"))["units"] == 1


def test_an_unknown_workload_or_unit_is_named_and_nothing_changes(cluster):
    workload = submit(cluster, unit("u", gpus=1))
    for verb in ("wait", "cancel", "retry", "explain"):
        assert "nobody" in refusal(workload.post(verb, units=["u", "nobody"]), 404)
        assert "987654" in refusal(Workload(cluster, 987654).post(verb), 404)
        assert "unit" in refusal(workload.post(verb, unit=["u"]), 422)
    assert "nobody" in refusal(cluster.http.get(f"{workload.unit_path('nobody')}/stdout"), 404)
    assert "finished" in refusal(workload.post("wait", state="finished"), 422)
    assert "timeout" in refusal(workload.post("wait", timeout=-1), 422)
    assert cluster.http.get(f"/v1/workloads/{2**70}").status_code in (404, 422)
    assert workload.info()["counts"] == {"ready": 1}


def test_a_user_reads_and_changes_only_their_own_workloads(cluster):
    alice, bob = cluster.as_role("user", "alice"), cluster.as_role("user", "bob")
    hers = submit(alice, unit("u", "echo private"), open=True)
    hers.wait()
    assert hers.output("u") == Workload(cluster, hers.id).output("u") == b"private\n"
    for other in (bob, cluster.as_role("viewer", "vera")):
        theirs = Workload(other, hers.id)
        assert (theirs.info()["owner"], theirs.info()["counts"]) == ("alice", {"done": 1})
        for verb in ("cancel", "retry", "close"):
            refusal(theirs.post(verb), 403)
        refusal(theirs.post("units", units=[unit("v")]), 403)
        refusal(theirs.delete(), 403)
        for stream in ("stdout", "stderr"):
            refusal(other.http.get(f"{hers.unit_path('u')}/{stream}"), 403)
    assert (hers.info()["open"], hers.info()["counts"]) == (True, {"done": 1})

    once = {"json": {"units": [unit("u")]}, "headers": {"Idempotency-Key": "same"}}
    assert len({ok(user.http.post("/v1/workloads", **once))["id"] for user in (alice, bob, alice)}) == 2


@pytest.mark.parametrize("role", ["viewer", "monitor", "user", "scheduler", "site", "agent"])
def test_each_role_has_its_own_calls(cluster, scripted_agent, role):
    client = cluster.as_role(role, f"a-{role}")
    for owner, method, path, body in [
        ("user", "POST", "/v1/workloads", {"units": [unit("u")]}),
        ("scheduler", "GET", "/v1/schedulers/outside/queue", None),
        ("scheduler", "POST", "/v1/placements", []),
        ("agent", "POST", "/v1/agents/gone/goodbye", {}),
    ]:
        with client.http.stream(method, path, json=body) as response:
            assert response.is_success if role == owner else response.status_code == 403, path
    assert client.http.get("/v1/workloads").status_code == (403 if role == "agent" else 200)
    if role != "agent":
        refusal(client.http.put(f"/v1/blobs/{'0' * 64}?workload=1", content=b""), 403)
        with pytest.raises(InvalidStatus, match="403"):
            scripted_agent(client, "c").connect()


def test_an_agent_needs_a_token_and_the_same_protocol(cluster, scripted_agent):
    with pytest.raises(InvalidStatus, match="401"):
        scripted_agent(cluster.with_token("wrong"), "c").connect()
    for hello, word in [({"protocol": 99}, "99"), ({"cores": ""}, "core"), ({"host": "c[1-2]"}, "c[1-2]")]:
        answer = scripted_agent(cluster, **{"host": "c", **hello}).connect()
        assert word in answer["refused"]
        assert not answer["retry"]
    assert cluster.nodes().keys() == {"a", "b"}
