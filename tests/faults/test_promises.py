"""Each validator passes a small faultless record, and fails it once a breach is planted there."""

import pytest

from tests.faults.promises import PROMISES, breaches
from tests.faults.record import Record
from tests.rig.api import inventory


def message(type, seq, **content):
    return {"type": type, "seq": seq, "cursor": f"{seq}-term", **content}


def snapshot(seq, up, down):
    resources = inventory("rack[0-11],a0", "0-12")
    return message("snapshot", seq, resources=resources, include="0-12", exclude="", up=up, down=down)


def call(verb, body, reply, path=""):
    return {"kind": "call", "verb": verb, "path": path, "body": body, "reply": reply, "status": 200}


def faultless():
    """A unit is submitted during a drain. It is lost once, with the leader frozen, and is then done."""
    first = snapshot(1, "0-12", "")
    drained, undrained = message("delta", 2, down="12"), message("delta", 3, up="12")
    hold, node = {"targets": "12", "holder": "h"}, {"rank": 12, "host": "a0", "holds": [{"holder": "h"}]}
    run = {"kind": "run", "workload": 1, "unit": "u", "host": "a0"}
    unit = {"name": "u", "state": "done", "attempts": 2, "reason": None, "started": 30, "ended": 31}
    return {
        "connect": {"kind": "connect", "reader": "r", "after": None},
        "snapshot": {"kind": "message", "reader": "r", "message": first},
        "drain": call("drain", hold, {"seq": 2}),
        "delta": {"kind": "message", "reader": "r", "message": drained},
        "holds": call("nodes", None, {"nodes": [node]}),
        "submit": call("submit", {"name": "w"}, {"id": 1, "units": 1}),
        "during the drain": None,
        "undrain": call("undrain", hold, {"seq": 3}),
        "last delta": {"kind": "message", "reader": "r", "message": undrained},
        "first run": run | {"attempt": 1},
        "freeze": {"kind": "fault", "number": 1, "name": "freeze the leader", "time": 10},
        "silence": {"kind": "disconnect", "reader": "r", "why": "silent", "time": 20},
        "thaw": {"kind": "healed", "number": 1, "time": 21},
        "resume": {"kind": "connect", "reader": "r", "after": "3-term"},
        "bookmark": {"kind": "message", "reader": "r", "message": message("bookmark", 3)},
        "second run": run | {"attempt": 2},
        "units": call("units", None, {"units": [unit]}, "/v1/workloads/1/units"),
        "request": call("pilot", {}, {"id": 1, "state": "pending"}),
        "workload": {"kind": "workload", "id": 1, "name": "w", "counts": {"done": 1}},
        "ending": {"kind": "ending", **unit, "workload": 1, "outcomes": ["lost", "done"], "is_whole": True},
        "pilot": {"kind": "pilot", "id": 1, "state": "done"},
        **{f"replay {m['seq']}": {"kind": "replay", "message": m} for m in (first, drained, undrained)},
    }


def broken_by(changes):
    """The promises that break once these entries are changed, or with None removed."""
    entries, story = [], faultless()
    for name, change in changes.items():
        story[name] = change and (story.get(name) or {}) | change
    for name, entry in story.items():
        if entry and entry["kind"] == "call":
            entries += [{"kind": "ask", "id": name}, entry | {"id": name, "in_doubt": False}]
        elif entry:
            entries.append(entry)
    return {name for name, found in breaches(Record(entries)).items() if found}


PART_OF_A_RACK = {"kind": "replay", "message": message("delta", 4, down="0-1")}
FAILED = {"state": "failed", "reason": "exit code 1", "outcomes": ["lost", "failed"]}
BREACHES = {
    "ordered: a gap": {"delta": None},
    "atomic: half a request": {"replay 4": PART_OF_A_RACK},
    "durable: a delta that was sent is gone": {"replay 3": None},
    "durable: a drain does not show": {"drain": {"reply": {"seq": 1}}},
    "foldable: the deltas miss a change": {"snapshot": {"message": snapshot(1, "4-12", "0-3")}},
    "resumable: a snapshot for a good cursor": {"bookmark": {"message": snapshot(3, "0-12", "")}},
    "alive: silence with no freeze": {"freeze": None},
    "alive: a deposed leader's bookmark": {"bookmark": {"message": message("bookmark", 2)}},
    "nothing_lost: a hold": {"holds": {"reply": {"nodes": [{"rank": 12, "host": "a0", "holds": []}]}}},
    "nothing_lost: a workload": {"workload": None},
    "nothing_lost: an output": {"ending": {"is_whole": False}},
    "nothing_lost: a pilot": {"pilot": None},
    "nothing_lost: what a request builds on": {"units": {"status": 404}},
    "ends_once: never": {"units": None, "ending": {"state": "running"}},
    "ends_once: in another way than a client saw": {"ending": {"ended": 40}},
    "ends_once: for no cause": {"units": None, "ending": FAILED},
    "runs_once: one attempt twice": {"first run": {"attempt": 2}},
    "runs_once: again with no loss": {"ending": {"outcomes": ["failed", "done"]}},
    "runs_once: done without running": {"second run": None},
    "none_placed_after_drain: a start": {"during the drain": faultless()["first run"], "first run": None},
    "nothing_crashes: an exit": {"trouble": {"kind": "trouble", "what": "the site exited with 1"}},
}


def test_a_faultless_record_keeps_every_promise():
    assert broken_by({}) == set()


@pytest.mark.parametrize("breach", BREACHES)
def test_a_breach_breaks_its_promise_alone(breach):
    assert broken_by(BREACHES[breach]) == {breach.partition(":")[0]}


def test_every_promise_has_a_breach():
    assert {breach.partition(":")[0] for breach in BREACHES} == PROMISES.keys()
