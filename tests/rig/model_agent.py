"""An agent on a virtual clock. It follows `protocol/channel.py`, and starts no process."""

import json
import math
from collections import deque
from copy import deepcopy

from tests.rig.core import ADMIN, hello
from tests.rig.manifests import inline

QUEUE_SECONDS = 2  # after which a queued unit is returned


def output_of(name, attempt):
    return f"{name}, attempt {attempt}".encode()


class ModelAgent:
    """`on_start` is told of each `Run` that starts, and gives its length and outcome."""

    def __init__(self, id, host, size, queue, on_start):
        self.id, self.host, self.size, self.queue, self._on_start = id, host, size, queue, on_start
        self.running = {}  # by key: needs, end, outcome
        self.results = {}  # by key: the result, and the number of the report that last carried it
        self.token, self._closes, self._number = ADMIN, math.inf, 0
        self.disconnect()

    def disconnect(self):
        self.channel, self.inbox, self.outbox = 0, deque(), deque()
        self._queued, self._recall, self._returned = {}, 0, []

    def hello(self):
        return hello(self.host, **self.size, agent=self.id, attempts=[*self.running, *self.results])

    def welcome(self, channel, welcome, now):
        self.channel = channel
        if welcome["closes_in"] is not None:
            self._closes = now + welcome["closes_in"]
        self._forget(welcome["forget"])
        self.results = {key: (result, None) for key, (result, _) in self.results.items()}

    def follow(self, orders, now):
        acked = orders.get("ack", 0)
        self.results = {key: kept for key, kept in self.results.items() if not kept[1] or kept[1] > acked}
        self._forget(orders.get("forget", ()))
        for run in orders.get("run", ()):
            self._queued[run["key"]] = run, now
        self._start_what_fits(now)
        for key in orders.get("cancel", ()):
            if self._queued.pop(key, None):
                self._returned.append(key)
            elif key in self.running:
                self._end(key, "canceled", now)
        if "recall" in orders:
            self._returned += self._queued
            self._queued, self._recall = {}, orders["recall"]

    def work(self, now, repeat):
        """Ends and starts units, and reports. With `repeat`, it says again what it has said of them."""
        for key, (_, end, outcome) in list(self.running.items()):
            if end <= now:
                self._end(key, outcome, now)
            elif self._closes <= now:
                self._end(key, "expired", now)
        self._start_what_fits(now)
        for key in [key for key, (_, since) in self._queued.items() if now - since > QUEUE_SECONDS]:
            del self._queued[key]
            self._returned.append(key)
        if not self.channel:
            return
        self._number += 1
        results = [result for result, number in self.results.values() if repeat or not number]
        self.results |= {result["key"]: (result, self._number) for result in results}
        steps = [{"key": key, "state": "running", "time": now} for key in self.running if repeat]
        report = {"number": self._number, "queue": self.queue, "steps": steps, "results": results}
        report["returned"], self._returned = self._returned, []
        if self._recall and not self.running:
            report["empty"], self._recall = self._recall, 0
        self.outbox.append(deepcopy(report))

    def _forget(self, keys):
        for key in keys:
            for attempts in (self._queued, self.running, self.results):
                attempts.pop(key, None)

    def _start_what_fits(self, now):
        if self._closes <= now:
            self._returned += self._queued
            self._queued = {}
        for key, (run, _) in list(self._queued.items()):
            needs = {"cores": 1, "gpus": 0, "memory": 0, "unit": run["name"]} | json.loads(run["spec"])
            all_needs = [needs, *(other for other, _, _ in self.running.values())]
            if any(sum(each[name] for each in all_needs) > most for name, most in self.size.items()):
                assert self.queue, f"{self.host} has no queue, and was given more than fits"
                return
            del self._queued[key]
            seconds, outcome = self._on_start(run)
            self.running[key] = needs, now + seconds, outcome

    def _end(self, key, outcome, now):
        spec = self.running.pop(key)[0]
        result = {"key": key, "outcome": outcome, "started": now, "ended": now}
        if outcome == "done" and "outputs" in spec:
            result["outputs"] = [inline(output_of(spec["unit"], key[2]), path) for path in spec["outputs"]]
        self.results[key] = result, None
