"""The mixed load, light enough for two cores. Each actor takes steps, in a thread of its own."""

import hashlib
import itertools
import time

from tests.faults.clients import Caller, Subscriber
from tests.faults.record import NOTE_RUN
from tests.faults.world import AGENTS, RACKS, SCHEDULER, SITE

_MOST_ACTIVE = 8  # workloads
_numbers = itertools.count(1)


class Actor:
    pause = (0.1, 0.5)  # seconds between steps

    def __init__(self, world, recorder, chance):
        self.world, self.recorder, self.chance = world, recorder, chance
        self.caller = Caller(world, recorder)

    def run(self, stopping):
        while not stopping.wait(self.chance.uniform(*self.pause)):
            self.step()
        self.finish()

    def finish(self):
        pass

    def verb(self, verb, targets, **body):
        return self.caller.call(verb, "POST", f"/v1/nodes/{verb}", {"targets": targets, **body})


class RackDrainer(Actor):
    """Drains what is free, each time as a new holder, and releases what is held."""

    targets = RACKS

    def step(self):
        targets = self.chance.choice(self.targets)
        if not self._release(targets):
            self.verb("drain", targets, holder=f"holder-{next(_numbers)}")

    def finish(self):
        for targets in self.targets:
            self._release(targets)

    def _release(self, targets):
        nodes = self.caller.call("nodes", "GET", f"/v1/nodes?targets={targets}")["nodes"]
        holders = sorted({hold["holder"] for node in nodes for hold in node["holds"]})
        for holder in holders:
            self.verb("undrain", targets, holder=holder)
        return holders


class AgentDrainer(RackDrainer):
    targets = tuple(AGENTS.values())
    pause = (0.3, 1.2)


class Editor(Actor):
    def step(self):
        rack, verb = self.chance.choice(RACKS), self.chance.choice(["exclude", "include", "add", "remove"])
        if verb in ("add", "remove"):
            self.verb("properties", rack, **{verb: [self.chance.choice(["red", "green"])]})
        else:
            self.verb(verb, rack)


class PilotKeeper(Actor):
    """Keeps one pilot going. Some run out of walltime, and some are canceled."""

    pause = (0.5, 1.5)

    def step(self):
        if not (live := self._live()):
            shape = {"site": SITE, "cores": 4, "walltime": self.chance.choice([15, 60])}
            self.caller.call("pilot", "POST", "/v1/pilots", shape)
        elif self.chance.random() < 0.03:
            self._cancel(live[0])

    def finish(self):
        for id in self._live():
            self._cancel(id)

    def _live(self):
        return [p["id"] for p in self.caller.get("/v1/pilots", limit=10)["pilots"] if not p["ended"]]

    def _cancel(self, id):
        self.caller.call("cancel pilot", "POST", f"/v1/pilots/{id}/cancel")


class Submitter(Actor):
    pause = (0.1, 0.7)

    def __init__(self, *args):
        super().__init__(*args)
        self._active, self._to_cancel = [], []

    def step(self):
        if len(self._active) < _MOST_ACTIVE:
            self._submit()
        if self._to_cancel and self.chance.random() < 0.3:
            self._cancel(self._to_cancel.pop(0))
        if self._active:
            id = self._active.pop(0)
            page = self.caller.call("units", "GET", f"/v1/workloads/{id}/units")
            if page and any(unit["state"] not in ("done", "failed", "canceled") for unit in page["units"]):
                self._active.append(id)

    def finish(self):
        for id in self._to_cancel:
            self._cancel(id)

    def _cancel(self, id):
        self.caller.call("cancel", "POST", f"/v1/workloads/{id}/cancel", {})

    def _submit(self):
        name, scheduler = f"batch-{next(_numbers)}", self.chance.choice(["builtin", SCHEDULER])
        shape = self.chance.choice([self._array, self._burst, self._staged, self._delicate, self._endless])
        body = {"name": name, "scheduler": scheduler, **shape(name)}
        if reply := self.caller.call(
            "submit", "POST", "/v1/workloads", body, headers={"Idempotency-Key": name}
        ):
            self._active.append(reply["id"])
            if shape == self._endless:
                self._to_cancel.append(reply["id"])

    def _unit(self, name, command="true", **keys):
        seconds = round(self.chance.uniform(0, 1.5), 2)
        return {"name": name, "command": f"{NOTE_RUN}; sleep {seconds}; {command}", **keys}

    def _array(self, _):
        return {"units": [self._unit("part", array="0-3"), self._unit("sum", after=["part"], cores=2)]}

    def _burst(self, _):
        """So short that agents queue them."""
        return {"units": [{"name": "short", "command": NOTE_RUN, "array": "0-19"}]}

    def _delicate(self, _):
        second_try = self._unit("retried", '[ "$PILOTAGE_ATTEMPT" != 1 ]', retries=1)
        return {"units": [self._unit("once", rerun=False), second_try]}

    def _endless(self, _):
        """Only its cancel ends it."""
        return {"units": [self._unit("endless", "exec sleep 3600"), self._unit("never", after=["endless"])]}

    def _staged(self, name):
        data = input_of(name)
        file = {"path": "", "hash": hashlib.sha256(data).hexdigest(), "size": len(data)}
        self.caller.call("upload", "PUT", f"/v1/blobs/{file['hash']}", content=data)
        first = self._unit("double", "cat x x > xx", inputs=["x"], outputs=["xx"])
        second = self._unit("again", "cat xx xx > xxxx", inputs=["double:xx"], outputs=["xxxx"])
        return {"units": [first, second], "files": {"x": [file]}}


def input_of(workload_name):
    """Too large to travel with a message, so that it goes through the blob store."""
    return hashlib.shake_128(workload_name.encode()).digest(17_000)


OUTPUTS = {"double": "xx", "again": "xxxx"}  # by unit: a file that holds the input once for each letter


class SteadyReader(Actor):
    """Stays for as long as its connection does, so it is there when a leader is deposed."""

    def run(self, stopping):
        subscriber = Subscriber(self.world, self.recorder, "steady")
        while not stopping.is_set():
            subscriber.read(lambda _: stopping.is_set())


class FitfulReader(Actor):
    """Leaves and falls behind, and now and then starts from a new snapshot."""

    pause = (0.1, 1.0)

    def __init__(self, *args):
        super().__init__(*args)
        self._subscriber = Subscriber(self.world, self.recorder, "fitful")

    def step(self):
        if self.chance.random() < 0.3:
            self._subscriber.cursor = None
        leaves = time.monotonic() + self.chance.uniform(0, 0.5)
        self._subscriber.read(lambda _: time.monotonic() > leaves, sse=True)


ACTORS = (RackDrainer, AgentDrainer, Editor, PilotKeeper, Submitter, SteadyReader, FitfulReader)
