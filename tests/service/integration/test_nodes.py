"""The node verbs and what can be read back."""

import pytest

from tests.rig.api import inventory, ok, refusal
from tests.rig.fold import hosts


def node(api, rank):
    [found] = api.get("/v1/nodes", targets=str(rank))["nodes"]
    return found


def reasons(api, rank):
    return [hold["reason"] for hold in node(api, rank)["holds"]]


def test_a_declared_node_starts_offline(api):
    api.load(inventory("pilotage-test-9", "9", cores="0-7", gpu="0-1"))
    expected = {"rank": 9, "host": "pilotage-test-9", "state": "offline", "online": False, "cores": "0-7"}
    expected |= {"gpus": "0-1", "properties": [], "pilot": None, "holds": []}
    assert node(api, 9).items() >= expected.items()


def test_a_health_script_cannot_release_an_admins_hold(api):
    script = api.as_role("monitor", "pilotage-test-health")
    api.do("drain", "1", reason="bad DIMM")
    [hold] = node(api, 1)["holds"]
    script.do("drain", "1", reason="too hot")
    assert script.do("undrain", "1")["held"] == "1"
    assert (node(api, 1)["state"], node(api, 1)["holds"]) == ("drained", [hold])
    history = api.get("/v1/history", targets="pilotage-test-1", limit=3)["history"]
    assert [(entry["actor"], entry["action"], entry["reason"]) for entry in history] == [
        ("pilotage-test-health", "undrain", ""),
        ("pilotage-test-health", "drain", "too hot"),
        (hold["holder"], "drain", "bad DIMM"),
    ]


def test_undrain_says_what_changed_and_an_unknown_host_refuses_all(api):
    api.do("drain", "pilotage-test-[1-3]")
    assert api.do("undrain", "pilotage-test-[1-5]")["changed"] == "1-3"
    api.do("drain", "pilotage-test-[1-3]")
    before = api.snapshot()
    assert "pilotage-test-6" in refusal(api.post("undrain", "pilotage-test-[1-6]"), 404)
    assert api.snapshot() == before


def test_undrain_all_releases_every_holder(api):
    api.do("drain", "1-2", holder="alice")
    api.do("drain", "2-3", holder="bob")
    assert api.do("undrain", "1-3", holder="alice")["held"] == "2-3"
    assert api.do("undrain", "1-5", all=True)["changed"] == "2-3"
    assert api.snapshot()["up"] == "1-5"


def test_a_repeated_drain_keeps_its_time_and_its_reason_unless_updated(api):
    api.do("drain", "1", reason="first")
    [hold] = node(api, 1)["holds"]
    assert api.do("drain", "1", reason="second")["changed"] == ""
    assert node(api, 1)["holds"] == [hold]
    assert api.do("drain", "1", reason="third", update=True)["changed"] == "1"
    assert node(api, 1)["holds"] == [hold | {"reason": "third"}]


@pytest.mark.parametrize(
    ("verb", "body"), [("drain", {}), ("exclude", {}), ("offline", {}), ("properties", {"add": ["ssd"]})]
)
def test_a_verb_is_safe_to_repeat(api, verb, body):
    first = api.do(verb, "2-3", **body)
    assert first["changed"] == "2-3"
    assert api.do(verb, "2-3", **body) == {"seq": first["seq"], "changed": ""}


def test_the_state_is_the_first_that_applies(api):
    api.do("online", "1-2", busy=True)
    api.do("offline", "3-4")
    api.do("drain", "1-3")
    api.do("exclude", "1")
    states = ["excluded", "draining", "drained", "offline", "up"]
    assert [node["state"] for node in api.nodes().values()] == states
    groups = api.get("/v1/nodes/summary")["groups"]
    assert {group["state"]: group["ranks"] for group in groups} == dict(zip(states, "12345", strict=True))


def test_a_wait_ends_once_outside_work_has(api):
    api.do("online", "1", busy=True)
    api.do("drain", "1-2")
    assert api.do("wait", "1-2", timeout=0.05) == {"reached": False, "draining": "1"}
    api.do("online", "1", busy=False)
    assert api.do("wait", "1-2", timeout=30) == {"reached": True, "draining": ""}


@pytest.mark.parametrize(
    "targets", ["4, 1-2", "[1-2,4]", "2,1,4,1", "pilotage-test-4 , pilotage-test-[2,1]", " 1-2,4 "]
)
def test_targets_are_read_as_people_type_them(api, targets):
    assert api.do("drain", targets)["changed"] == "1-2,4"


def test_ranks_that_share_a_host_are_drained_together(api):
    api.load(inventory("pilotage-test-[1,2,1]", "0-2"))
    assert api.do("drain", "0")["changed"] == "0,2"


def test_a_hold_waits_for_a_host_that_is_away(api):
    api.do("drain", "4-5", reason="fan")
    api.load(inventory("pilotage-test-1", "1"))
    assert [(hold["host"], hold["ranks"]) for hold in api.get("/v1/holds")["holds"]] == [
        ("pilotage-test-4", ""),
        ("pilotage-test-5", ""),
    ]
    api.do("undrain", "pilotage-test-4")
    api.load(inventory("pilotage-test-[4-5]", "7-8"))
    assert (reasons(api, 7), reasons(api, 8)) == ([], ["fan"])


def test_a_reason_stays_text(api):
    reason = '\'); DROP TABLE holds; -- <b>"{0}" %s \\n \u2028 \u00e9 \U0001f525'
    api.do("drain", "1", reason=reason)
    assert reasons(api, 1) == [reason]
    assert api.get("/v1/history", limit=1)["history"][0]["reason"] == reason


def test_the_inventory_can_be_read_and_put_back(api):
    before = api.snapshot()
    assert api.load(api.get("/v1/inventory"))["changed"] == ""
    assert api.snapshot() == before


@pytest.mark.parametrize(
    "document",
    [
        inventory("pilotage-test-[2-5]", "2-5"),
        inventory("pilotage-test-[1-5]", "0-4"),
        inventory("pilotage-test-[1-5]", "1-5", cores="0"),
    ],
    ids=["removed", "renumbered", "reduced"],
)
def test_an_inventory_cannot_disturb_a_busy_node(api, document):
    api.do("online", "1", busy=True)
    before = api.snapshot()
    assert "pilotage-test-1" in refusal(api.http.put("/v1/inventory", json=document), 409)
    assert api.snapshot() == before


def test_nodes_come_a_thousand_to_a_page(api):
    api.load(inventory("pilotage-test-[0-1999]", "0-1999"))
    pages = [[node["rank"] for node in page["nodes"]] for page in api.pages("/v1/nodes")]
    assert pages == [list(range(1000)), list(range(1000, 2000))]
    pages = api.pages("/v1/nodes", targets="0,7,1500", limit=1)
    assert [[node["rank"] for node in page["nodes"]] for page in pages] == [[0], [7], [1500]]


def test_holds_and_history_come_in_pages(api):
    for rank in "12345":
        api.do("drain", rank)
    everyone = hosts("pilotage-test-[1-5]")
    assert [hold["host"] for page in api.pages("/v1/holds", limit=2) for hold in page["holds"]] == everyone
    pages = api.pages("/v1/history", limit=2)
    assert [entry["hosts"] for _ in range(2) for entry in next(pages)["history"]] == everyone[:0:-1]


def test_an_inventory_may_carry_a_byte_order_mark_and_crlf(api):
    text = b"\xef\xbb\xbf\r\n" + api.http.get("/v1/inventory").content + b"\r\n\r\n"
    reply = api.http.put("/v1/inventory", content=text, headers={"Content-Type": "application/json"})
    assert ok(reply)["changed"] == ""
