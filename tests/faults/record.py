"""What everybody saw, as one JSON object a line.

Clients and units append to the same file, so the order of its lines is an order in time that needs no clock.
"""

import json
import time
from collections import defaultdict
from functools import cached_property

from tests.rig.fold import Fold


class Recorder:
    def __init__(self, path):
        self.path = path

    def note(self, kind, **fields):
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps({"kind": kind, "time": time.time(), **fields}).encode() + b"\n")


# Each unit's command starts with this.
NOTE_RUN = (
    """printf '{"kind": "run", "workload": %s, "unit": "%s", "attempt": %s, "host": "%s"}\\n' """
    '"$PILOTAGE_WORKLOAD" "$PILOTAGE_UNIT" "$PILOTAGE_ATTEMPT" "$PILOTAGE_HOST" >> "$FAULT_RECORD"'
)


class Record:
    """Each entry gets its `line`. A `call` also has `asked`, the line before its first try."""

    def __init__(self, entries):
        self.entries = [entry | {"line": line} for line, entry in enumerate(entries, start=1)]
        self._kinds = defaultdict(list)
        for entry in self.entries:
            self._kinds[entry["kind"]].append(entry)
        asked = {ask["id"]: ask["line"] for ask in self.of("ask")}
        for call in self.of("call"):
            call["asked"] = asked[call["id"]]

    @classmethod
    def read(cls, path):
        return cls(map(json.loads, path.read_text().splitlines()))

    def of(self, *kinds):
        return sorted((entry for kind in kinds for entry in self._kinds[kind]), key=lambda e: e["line"])

    def acknowledged(self, *verbs):
        return [call for call in self.of("call") if call["verb"] in verbs and call["status"] < 300]

    def connections(self):
        """Each connection to the stream, as its `connect` entry and the entries that followed."""
        connections, latest = [], {}
        for entry in self.of("connect", "message", "disconnect"):
            if entry["kind"] == "connect":
                connections.append((entry, latest.setdefault(entry["line"], [])))
                latest[entry["reader"]] = connections[-1][1]
            else:
                latest[entry["reader"]].append(entry)
        return connections

    @cached_property
    def replay(self):
        """The whole stream by `seq`, as it was read again after the last fault."""
        return {entry["message"]["seq"]: entry["message"] for entry in self.of("replay")}

    @cached_property
    def states(self):
        """The replay folded up to each `seq`, for as long as it can be folded."""
        fold, states = Fold(), {}
        for seq, message in self.replay.items():
            try:
                fold.apply(message)
            except (AssertionError, KeyError):
                break
            sets = {name: ranks.copy() for name, ranks in fold.sets.items()}
            maps = (fold.hosts, fold.devices, fold.properties, fold.expires)
            states[seq] = Fold(fold.seq, fold.cursor, sets, *(each.copy() for each in maps))
        return states

    @cached_property
    def endings(self):
        """Each unit after the last fault, by workload and name, with the `outcomes` of its attempts."""
        return {(entry["workload"], entry["name"]): entry for entry in self.of("ending")}
