"""The real core and scheduler, with model agents and users, under seeded faults. It checks as it goes."""

import random
from collections import defaultdict, deque
from copy import deepcopy
from itertools import count

from pilotage.protocol.requests import Drain, Undrain
from pilotage.protocol.units import FINAL_STATES
from pilotage.protocol.workload import Selection
from pilotage.scheduler import Scheduler
from pilotage_service.core import cycle
from pilotage_service.core.nodes import agents, reports, verbs
from pilotage_service.core.scheduling import placement, queue
from pilotage_service.core.units import control, submission
from tests.rig.core import ADMIN, LOST_AFTER, Bench
from tests.rig.model_agent import ModelAgent

OUTSIDE = "outside"
SIZES = {
    "big": {"cores": 4, "gpus": 2, "memory": 1000},
    "mid": {"cores": 4, "gpus": 0, "memory": 500},
    "small": {"cores": 1, "gpus": 0, "memory": 500},
}


class Plan:
    """A random workload, and which unit awaits which, worked out without the core."""

    def __init__(self, rng):
        self._rng, self._names = rng, count()
        self._members, self._arrays = {}, []
        self.needs_done, self.needs_ended = {}, {}

    def more_units(self):
        specs = []
        for _ in range(self._rng.randint(1, 3)):
            stage = f"s{next(self._names)}"
            entries = dict(self._entry(stage, specs) for _ in range(self._rng.randint(1, 3)))
            self._arrays += [name for name, members in entries.items() if members != [name]]
            self._members |= entries | {stage: [name for members in entries.values() for name in members]}
        return specs

    def _entry(self, stage, specs):
        rng, name = self._rng, f"u{next(self._names)}"
        spec = {"name": name, "command": "true", "stage": stage}
        choices = {
            "cores": [2, 4],
            "gpus": [1, 2],
            "memory": [300, 800],
            "priority": [-1, 1],
            "runtime": [1, 9],
        }
        for key, values in (choices | {"retries": [1, 2], "rerun": [False]}).items():
            if rng.random() < 0.25:
                spec[key] = rng.choice(values)
        for key in ("after", "after_any"):
            if self._members and rng.random() < 0.4:
                spec[key] = list(dict.fromkeys(rng.choices(list(self._members), k=2)))
        members = [name]
        if rng.random() < 0.5:
            spec["array"], members = "1-4", [f"{name}.{index}" for index in range(1, 5)]
            if self._arrays and rng.random() < 0.5:
                spec["after_each"] = [rng.choice(self._arrays)]
        for index, member in enumerate(members, 1):
            partners = [f"{array}.{index}" for array in spec.get("after_each", ())]
            self.needs_done[member] = partners + self._expand(spec.get("after", ()))
            self.needs_ended[member] = self._expand(spec.get("after_any", ()))
        specs.append(spec)
        return name, members

    def _expand(self, names):
        return [member for name in names for member in self._members[name]]


class Simulation:
    plan = Plan

    def __init__(self, seed):
        self.rng, self.bench, self.serials = random.Random(seed), Bench(), count()
        self.plans, self.started = {}, set()
        self.succeeded, self.ever_ended, self.retried = defaultdict(set), defaultdict(set), set()
        self.agents = {host: self._new_agent(host) for host in SIZES}
        self.models = dict(self.agents)  # by host, with those that have gone
        self.late_reports = []
        self._open_outside_queue()

    @property
    def state(self):
        return self.bench.state

    def events(self):
        users = [self.submit] * 3 + [self.add, self.add, self.cancel, self.retry, self.retry]
        faults = [self.crash, self.break_connection, self.kill_agent, self.drain, self.undrain, self.undrain]
        return users + faults

    def options(self):
        """More keys for a workload."""
        return {}

    def run(self, steps=400):
        for _ in range(steps):
            if self.rng.random() < 0.15:
                self.rng.choice(self.events())()
            self.step(promptness=0.6)
            if self.rng.random() < 0.03:
                self.check_restore()
        for workload in list(self.state.workloads.values()):
            self.bench.call(control.close, workload)
        self.commit()
        for _ in range(10_000):
            self.unblock()
            self.step(promptness=1)
            if all(row.state != "active" for row in self.bench.stored.workloads.values()):
                return self.check_the_end()
        raise AssertionError(f"stuck: {[workload.counts() for workload in self.state.workloads.values()]}")

    def step(self, promptness):
        def happens():
            return self.rng.random() < promptness

        self.bench.now += 0.25
        now = self.bench.now
        self.bench.call(cycle.tick, LOST_AFTER, self.bench.hosted)
        for model in list(self.agents.values()):
            if not model.channel and self.rng.random() < promptness**6:
                self._connect(model)
            while model.inbox and happens():
                model.follow(model.inbox.popleft(), now)
            if happens():
                model.work(now, repeat=self.rng.random() < 0.3)
            while model.outbox and happens():
                self._receive(model.id, model.channel, model.outbox.popleft())
        if self.late_reports and happens():
            self._receive(*self.late_reports.pop(0))
        if happens():
            self._schedule_outside()
        if happens():
            self.commit()

    def commit(self):
        before = dict(self.bench.stored.units)
        for key, row in self.bench.commit().units.items():
            old = before.get(key)
            if old and old.state in FINAL_STATES and (old.state == "done" or key[0] not in self.retried):
                assert row == old, "a unit ends once"
            if row.state in FINAL_STATES:
                self.ever_ended[row.workload].add(row.name)
        self.retried.clear()
        batch = self.bench.batch
        for model in self.agents.values():
            if model.channel in batch.orders:
                model.inbox.append(batch.orders[model.channel])
            if model.channel in batch.hung_up:
                model.disconnect()
        if OUTSIDE in batch.deltas:
            self.outside_inbox.append(batch.deltas[OUTSIDE])
        self.check_room()

    # What users and faults do.

    def submit(self):
        self.commit()
        plan, rng = self.plan(self.rng), self.rng
        spec = {"units": plan.more_units(), "open": rng.random() < 0.4, **self.options()}
        spec["scheduler"] = rng.choice([cycle.HOSTED, cycle.HOSTED, OUTSIDE])
        if rng.random() < 0.25:
            spec["max_failures"] = rng.randint(1, 3)
        self.plans[
            self._until_acknowledged(
                lambda once: submission.submit(self.state, "admin", deepcopy(spec), once)
            )
        ] = plan

    def add(self):
        self.commit()
        if ids := [id for id, workload in self.state.workloads.items() if workload.open]:
            id = self.rng.choice(ids)
            more = {"units": self.plans[id].more_units()}
            self._until_acknowledged(
                lambda once: submission.add(
                    self.state, "admin", self.state.workloads[id], deepcopy(more), once
                )
            )

    def cancel(self):
        self._control(control.cancel)

    def retry(self):
        self.commit()
        if workload := self._control(control.retry):
            self.retried.add(workload.id)

    def drain(self):
        if nodes := list(self.state.cluster.nodes.values()):
            self.bench.call(verbs.drain, ADMIN, Drain(targets=self.rng.choice(nodes).host, reason="test"))

    def undrain(self):
        for host in list(self.state.cluster.holds):
            self.bench.call(verbs.undrain, ADMIN, Undrain(targets=host, all=True))

    def unblock(self):
        self.undrain()

    def crash(self):
        self.bench.restart()
        self.retried.clear()
        for row in self.bench.batch.rows.units.values():
            if row.state in FINAL_STATES:
                self.ever_ended[row.workload].add(row.name)
        self.late_reports.clear()
        for model in self.agents.values():
            model.disconnect()
        self._open_outside_queue()

    def break_connection(self):
        """The service may not notice, and may yet read what was on its way."""
        model = self.rng.choice(list(self.agents.values()))
        if (agent := self.state.agents.get(model.id)) and model.channel and self.rng.random() < 0.5:
            self.bench.call(agents.disconnect, agent, model.channel)
        self.late_reports += [(model.id, model.channel, report) for report in model.outbox]
        model.disconnect()

    def kill_agent(self):
        host = self.rng.choice(list(SIZES))
        if self.rng.random() < 0.7:
            self.bench.call(agents.say_goodbye, ADMIN, self.agents[host].id)
        self.agents[host] = self._new_agent(host)

    # What must hold.

    def check_start(self, run):
        (id, number, attempt), name = run["key"], run["name"]
        assert run["key"] not in self.started, "an attempt starts once"
        self.started.add(run["key"])
        for earlier in range(1, attempt):
            assert self.bench.stored.attempts[id, number, earlier].outcome != "done", (
                "what is done runs no more"
            )
        assert self.succeeded[id] >= set(self.plans[id].needs_done[name])
        assert self.ever_ended[id] >= set(self.plans[id].needs_ended[name])
        outcome = "failed" if self.rng.random() < 0.08 else "done"
        return self.rng.choice([0, 0, 0.5, 1, 7]), outcome

    def check_room(self):
        for agent in self.state.agents.values():
            free = {"cores": agent.free_cores, "gpus": agent.free_gpus, "memory": agent.free_memory}
            for name, most in self.models[agent.host].size.items():
                assert free[name] == most - sum(getattr(unit.entry.needs, name) for unit in agent.units)
                assert free[name] >= (-self.models[agent.host].queue if name == "cores" else 0)

    def check_restore(self):
        self.commit()
        while self.state.changed:
            self.commit()
        restored = self.bench.restored()
        while restored.changed:
            cycle.close_batch(restored)
        assert _picture(restored) == _picture(self.state)

    def check_the_end(self):
        stored = self.bench.stored
        assert {id for id, row in stored.workloads.items() if row.state != "incoming"} == self.plans.keys()
        for id, plan in self.plans.items():
            rows = [stored.units[id, number] for number in range(stored.workloads[id].size)]
            assert sorted(row.name for row in rows) == sorted(plan.needs_done)
            for row in rows:
                assert row.state in FINAL_STATES
                assert row.state != "done" or (id, row.number, row.attempts) in self.started
        assert not self.state.queues.groups
        assert not any(agent.units for agent in self.state.agents.values())

    # The ways between the parts.

    def _new_agent(self, host):
        queue = 0 if host == "mid" else 3
        return ModelAgent(f"{host}-{next(self.serials)}", host, SIZES[host], queue, self.check_start)

    def _connect(self, model):
        agent, welcome = self.bench.call(agents.greet, model.token, model.hello(), LOST_AFTER)
        if self.rng.random() < 0.05:
            return self.crash()
        model.welcome(agent.channel, welcome, self.bench.now)
        return self.commit()

    def _receive(self, id, channel, report):
        for result in report["results"]:
            if result["outcome"] == "done":
                self.succeeded[result["key"][0]].add(self.bench.stored.units[result["key"][:2]].name)
        if agent := self.state.agents.get(id):
            self.bench.call(reports.receive, agent, channel, report)

    def _until_acknowledged(self, command):
        """Sends a submission again and again, through crashes between its slices and lost replies."""
        once = submission.Idempotency("admin", f"key{next(self.serials)}", "")
        while True:
            slices = command(once)
            try:
                while self.rng.random() > 0.02:
                    next(slices)
                    self.commit()
            except StopIteration as stop:
                if self.rng.random() > 0.05:
                    self.commit()
                    if self.rng.random() > 0.2:
                        return stop.value["id"]
                    continue
            self.crash()

    def _control(self, verb):
        if not self.state.workloads:
            return None
        workload = self.rng.choice(list(self.state.workloads.values()))
        names = self.rng.choices([*workload.named, *workload.labels], k=2)
        self.bench.call(verb, workload, Selection(units=self.rng.choice([names, names, None])))
        return workload

    def _open_outside_queue(self):
        self.state.queues.readers[OUTSIDE] += 1
        self.outside, self.outside_inbox = Scheduler(), deque([queue.snapshot(self.state, OUTSIDE)])
        self.proposed, self.answered = [], 0

    def _schedule_outside(self):
        """Its placements arrive late, so they may be stale, and sometimes twice."""
        if self.proposed:
            for _ in range(self.rng.choice([1, 1, 2])):
                self.answered = self.bench.call(placement.place, self.proposed)["seq"]
            self.proposed = []
        while self.outside_inbox:
            self.outside.feed(self.outside_inbox.popleft())
        if self.outside.view.seq >= self.answered:
            self.proposed = self.outside.propose(self.bench.now)


def _picture(state):
    """All that a restart must keep."""
    ready = defaultdict(set)
    for (workload, needs, attempts, _, pilots, _), group in state.queues.groups.items():
        ready[workload.id, needs, attempts, pilots].update(group.units)
    picture = {"ready": ready, "up": state.announced.up, "keys": state.idempotency}
    picture["tokens"] = state.tokens
    picture["sites"] = {name: site.row() for name, site in state.sites.items()}
    picture["pilots"] = {id: (pilot.row(), pilot.agents) for id, pilot in state.pilots.items()}
    for id, agent in state.agents.items():
        picture[id] = agent.row(), agent.guests, agent.values, {unit.key for unit in agent.units}
    for id, workload in state.workloads.items():
        if workload.state == "active":
            picture[id] = workload.row()
            picture |= {(id, unit.name): unit.row() for unit in workload.units}
            picture |= {
                (id, entry.first): (entry.unmet, bool(entry.spoiled_by)) for entry in workload.entries
            }
    return picture
