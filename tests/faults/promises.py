"""One validator a promise. Each reads a record, and yields a line number and a sentence for each breach."""

import re
from collections import defaultdict

from tests.faults.clients import SILENCE
from tests.faults.world import AGENTS, RACKS
from tests.rig.fold import Fold, ids
from tests.rig.stream import content

_NODE_VERBS = ("drain", "undrain", "exclude", "include", "properties")
_FINAL = ("done", "failed", "canceled")
_LOST = ("lost", "expired")


def ordered(record):
    """A delta's seq is that of the message before it plus 1, also across a resume, and it holds news."""
    last = {}
    for entry in record.of("message"):
        message, before = entry["message"], last.get(entry["reader"])
        if message["type"] == "delta" and not (message["seq"] - 1 == before and content(message)):
            yield entry["line"], f"{entry['reader']} got {message} after seq {before}"
        last[entry["reader"]] = message["seq"]


def atomic(record):
    """Every request names a whole rack, so no message names a part of one."""
    for entry in record.of("message", "replay"):
        message = entry["message"]
        idsets = [message.get(key, "") for key in ("include", "exclude", "up", "down")]
        idsets += [*message.get("property-add", {}).values(), *message.get("property-remove", {}).values()]
        if any(set() < ids(idset) & ids(rack) < ids(rack) for idset in idsets for rack in RACKS):
            yield entry["line"], f"{message} holds part of a request"


def durable(record):
    """The stream, read again at the end, holds each delta that was sent and each effect that was promised."""
    for entry in record.of("message"):
        message = entry["message"]
        kept = record.replay.get(message["seq"], {})
        if kept.get("cursor") != message["cursor"] or (message["type"] == "delta" and kept != message):
            yield entry["line"], f"{entry['reader']} got {message}, but the stream kept {kept}"
    for call in record.acknowledged("drain", "exclude", "include"):
        state, into = record.states.get(call["reply"]["seq"]), call["verb"].replace("drain", "down")
        if not (state and ids(call["body"]["targets"]) <= state.sets[into]):
            yield call["line"], f"the {call['verb']} of {call['body']} does not show at {call['reply']}"


def foldable(record):
    """Each snapshot equals the first one plus the deltas up to its seq."""
    for entry in record.of("message"):
        message = entry["message"]
        if message["type"] == "snapshot" and Fold.of(message) != record.states.get(message["seq"]):
            yield entry["line"], f"the deltas up to seq {message['seq']} do not add up to its snapshot"


def resumable(record):
    """A cursor is followed by the next delta or a bookmark, and never by a snapshot."""
    for connect, entries in record.connections():
        messages = [entry["message"] for entry in entries if entry["kind"] == "message"]
        if any(message["type"] == "snapshot" for message in messages[0 if connect["after"] else 1 :]):
            yield connect["line"], f"{connect['reader']} had a cursor, and got a snapshot"


def alive(record):
    """Only a frozen service is silent, and none calls a position the latest that it knows nothing past."""
    healed = {entry["number"]: entry["time"] for entry in record.of("healed")}
    freezes = [fault for fault in record.of("fault") if fault["name"].startswith("freeze the leader")]
    promised = [(call["line"], call["reply"]["seq"]) for call in record.acknowledged(*_NODE_VERBS)]
    for connect, entries in record.connections():
        for entry in entries:
            if entry.get("why") == "silent":
                since = entry["time"] - SILENCE
                if not any(f["time"] < entry["time"] and healed.get(f["number"], 0) > since for f in freezes):
                    yield entry["line"], f"{entry['reader']} heard nothing for {SILENCE} s"
        claims = [e for e in entries if e["kind"] == "message" and e["message"]["type"] != "delta"]
        latest = max((seq for line, seq in promised if line < connect["line"]), default=0) if claims else 0
        if claims and (stale := claims[0]["message"]["seq"]) < latest:
            yield claims[0]["line"], f"seq {stale} was called the latest after {latest} was acknowledged"


def nothing_lost(record):
    """Every hold, release, upload, submit, cancel, output and pilot that was acknowledged is there."""
    for call in record.of("call"):
        if call["status"] >= 300:  # each request is right, given what was acknowledged before it
            yield call["line"], f"{call['path']} got {call['reply']}"
    yield from _lost_holds(record)
    stored = defaultdict(list)
    for workload in record.of("workload"):
        stored[workload["name"]].append((workload["id"], sum(workload["counts"].values())))
    for call in record.acknowledged("submit"):
        if (found := stored[call["body"]["name"]]) != [(call["reply"]["id"], call["reply"]["units"])]:
            yield call["line"], f"the submit that got {call['reply']} is stored as {found}"
    for unit in record.endings.values():
        if not unit["is_whole"]:
            yield unit["line"], f"{_name(unit)} is done, but its output is wrong"
    pilots = {pilot["id"]: pilot["state"] for pilot in record.of("pilot")}
    for call in record.acknowledged("pilot", "cancel pilot"):
        id, state = call["reply"]["id"], call["reply"]["state"]
        if id not in pilots or (state in _FINAL and state != pilots[id]):
            yield call["line"], f"pilot {id} was {state}, and is {pilots.get(id)}"


def _lost_holds(record):
    """One client changes the holds of a node. A drain whose first try is in doubt may arrive late."""
    held, may_be_held = defaultdict(set), set()
    for call in record.acknowledged("drain", "undrain", "nodes"):
        if call["verb"] == "nodes":
            for node in call["reply"]["nodes"]:
                seen, due = {hold["holder"] for hold in node["holds"]}, held[node["rank"]]
                if not due <= seen <= due | may_be_held:
                    yield call["line"], f"{node['host']} is held by {seen or 'none'}, not {due or 'none'}"
            continue
        holder = call["body"]["holder"]
        for rank in ids(call["body"]["targets"]):
            (held[rank].add if call["verb"] == "drain" else held[rank].discard)(holder)
        if call["verb"] == "drain" and call["in_doubt"]:
            may_be_held.add(holder)


def ends_once(record):
    """Each unit ends, for a cause, in the way that every client was told, and with its last attempt."""
    canceled = {call["reply"]["id"] for call in record.acknowledged("cancel")}
    for unit in record.endings.values():
        state, outcomes = unit["state"], unit["outcomes"]
        if state not in _FINAL or len(outcomes) != unit["attempts"] or "done" in outcomes[:-1]:
            yield unit["line"], f"{_name(unit)} is {state} after {unit['attempts']} attempts: {outcomes}"
        elif state != "done" and unit["workload"] not in canceled and not _has_cause(record, unit):
            yield unit["line"], f"{_name(unit)} is {state}, though no fault explains it: {unit['reason']}"
    for call in record.acknowledged("units"):
        for seen in call["reply"]["units"]:
            unit = record.endings.get((int(call["path"].split("/")[3]), seen["name"]))
            if unit and seen["state"] in _FINAL and any(unit[key] != seen[key] for key in seen):
                yield call["line"], f"{_name(unit)} had ended, and then ended again at line {unit['line']}"


def _has_cause(record, unit):
    if re.search("^lost|walltime|pilots ran out|its dependency|No space left", unit["reason"]):
        return True
    filled = {fault["number"]: fault["time"] for fault in record.of("fault") if "disk" in fault["name"]}
    spans = [(filled[e["number"]], e["time"]) for e in record.of("healed") if e["number"] in filled]
    return any(start <= unit["ended"] and unit["started"] <= end for start, end in spans)


def runs_once(record):
    """A command runs once an attempt, and again only after a loss, or a failure that it may retry."""
    runs = defaultdict(list)
    for run in record.of("run"):
        runs[run["workload"], run["unit"]].append(run["attempt"])
    for key, unit in record.endings.items():
        numbers, outcomes = runs[key], unit["outcomes"]
        needless = [outcome for outcome in outcomes[:-1] if outcome not in _LOST]
        if (
            len(set(numbers)) < len(numbers)
            or max(numbers, default=0) > unit["attempts"]
            or needless not in ([], ["failed"] * (unit["name"] == "retried"))
            or (unit["name"] == "once" and len(numbers) > 1)
            or (unit["state"] == "done" and unit["attempts"] not in numbers)
        ):
            yield unit["line"], f"{_name(unit)} ran as attempts {numbers}, with the outcomes {outcomes}"


def none_placed_after_drain(record):
    """No command starts on a held node, if it was submitted, or its attempt began, after the drain."""
    submitted = {call["reply"]["id"]: call["asked"] for call in record.acknowledged("submit")}
    released = {call["body"]["holder"]: call["asked"] for call in reversed(record.acknowledged("undrain"))}
    spells = defaultdict(list)
    for call in record.acknowledged("drain"):
        spells[call["body"]["targets"]].append((call["line"], released.get(call["body"]["holder"], 0)))
    started = {}
    for run in record.of("run"):
        key = run["workload"], run["unit"]
        placed_after = submitted.get(run["workload"], 0)
        if run["attempt"] == 2 and record.endings.get(key, {}).get("outcomes", [])[:1] == ["failed"]:
            placed_after = started.get(key, 0)
        started[key] = run["line"]
        for drained, undrained in spells[AGENTS.get(run["host"])]:
            if drained < placed_after and run["line"] < undrained:
                yield run["line"], f"{key} started on {run['host']}, which was drained at line {drained}"


def nothing_crashes(record):
    """No process exits or logs a traceback by itself, and all are back soon after each fault."""
    for entry in record.of("trouble"):
        yield entry["line"], entry["what"]


def _name(unit):
    return f"unit {unit['name']} of workload {unit['workload']}"


PROMISES = {
    promise.__name__: promise
    for promise in (
        *(ordered, atomic, durable, foldable, resumable, alive),
        *(nothing_lost, ends_once, runs_once, none_placed_after_drain, nothing_crashes),
    )
}


def breaches(record):
    return {name: list(promise(record)) for name, promise in PROMISES.items()}
