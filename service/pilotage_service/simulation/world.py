"""Carries orders and reports between the core and simulated agents, and keeps the score."""

import math
from collections.abc import Iterable
from typing import cast

from pilotage.agent.slots import Ticket
from pilotage.planning import ASSUMED_RUNTIME
from pilotage.protocol.channel import PROTOCOL_VERSION, Hello, Result
from pilotage.protocol.idset import IdSet
from pilotage.protocol.queue import Placement, QueueDelta
from pilotage.protocol.requests import SetRanks
from pilotage.protocol.workload import WorkloadSpec
from pilotage_service.core import cycle
from pilotage_service.core.nodes import agents, inventory, reports
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.restore import restore
from pilotage_service.core.rows import Rows, TokenRow
from pilotage_service.core.scheduling import matching
from pilotage_service.core.scheduling.placement import place
from pilotage_service.core.scheduling.reasons import explain
from pilotage_service.core.units import attempts, files, submission
from pilotage_service.engine.hosted import host_scheduler
from pilotage_service.simulation import sizes
from pilotage_service.simulation.agent import SimulatedAgent, Surroundings
from pilotage_service.simulation.clock import Clock, Link
from pilotage_service.simulation.model import Figures, Outcome, Platform, Span

_USER = TokenRow("", "admin", "admin", 0.0, False)
_KEPT_KEYS = ("name", "units", "max_failures")  # the rest is about pilots and other schedulers

# While units wait and nothing happens, the scheduler is asked again at ever longer intervals.
_FIRST_PAUSE, _BACKOFF, _LAST_PAUSE = 5.0, 4, 1000.0


class Scenario:
    """A workload on a platform. `runtime` is for units that give none. Both methods raise `Invalid`."""

    def __init__(self, workload: WorkloadSpec, platform: Platform, runtime: float = ASSUMED_RUNTIME) -> None:
        units = workload.get("units", [])
        self.platform, self.runtime = platform, runtime
        self.sizes = sizes.stated_sizes(units)
        self.workload = cast(WorkloadSpec, {key: v for key, v in workload.items() if key in _KEPT_KEYS})
        self.workload["files"] = sizes.manifest(units, self.sizes)

    def run(self, pre_job_rank: str | None = None, post_job_rank: str | None = None) -> Outcome:
        """From empty nodes and caches. A rank that is not given is the service's default."""
        return _World(self, SetRanks(pre_job_rank=pre_job_rank, post_job_rank=post_job_rank)).run()


class _World:
    def __init__(self, scenario: Scenario, ranks: SetRanks) -> None:
        self._scenario, self._clock = scenario, Clock()
        self._state = state = restore(Rows(), "simulation", 0.0)
        platform = scenario.platform
        links = Link(platform.service_bandwidth), Link(platform.service_bandwidth)
        self._around = Surroundings(platform, self._clock, self._start, *links)
        self._agents: dict[int, SimulatedAgent] = {}  # by channel
        self._seats: dict[SimulatedAgent, Agent] = {}
        self._ready_since: dict[int, float] = {}
        self._spans: list[Span] = []
        self._waits: list[float] = []
        self._input_bytes, self._last_result = 0, 0.0

        matching.set_ranks(state, _USER.name, ranks)
        inventory.declare(state, _USER.name, platform.resources)
        for rank in platform.resources.hosts:
            self._join(rank)
        cycle.advance(state, None)
        self._scheduler = host_scheduler(state)
        uploads = scenario.workload["files"].values()
        files.note_upload(state, _USER.name, (file["hash"] for listed in uploads for file in listed))
        workload = scenario.workload | {"units": list(scenario.workload.get("units", ()))}
        for _ in submission.submit(state, _USER.name, workload):
            pass
        [self._workload] = state.workloads.values()

    def run(self) -> Outcome:
        state, clock, pause = self._state, self._clock, _FIRST_PAUSE
        self._converse()
        while self._workload.state == "active":
            if state.queues.groups and pause < _LAST_PAUSE and clock.now + pause < clock.next_time:
                clock.now = state.now = clock.now + pause
                pause *= _BACKOFF
                attempts.stop_avoiding(state)
                if not state.queues.has_changes:
                    place(state, self._propose(None, state.now))
            elif clock.next_time < math.inf:
                clock.go_to(clock.next_time)
                state.now, pause = clock.now, _FIRST_PAUSE
                attempts.stop_avoiding(state)
            else:
                break
            self._converse()
        return Outcome(self._figures(), self._spans, self._around.downloads)

    def _join(self, rank: int) -> None:
        node, platform = self._state.cluster.nodes[rank], self._scenario.platform
        hello: Hello = {
            "protocol": PROTOCOL_VERSION,
            "agent": str(rank),
            "host": node.host,
            "cores": str(node.hardware.cores),
            "gpus": str(node.hardware.gpus),
            "memory": platform.memory,
            "attributes": platform.attributes,
            "attempts": [],
        }
        seat, welcome = agents.greet(self._state, _USER, hello, math.inf)
        agent = self._agents[seat.channel] = SimulatedAgent(self._around, welcome)
        self._seats[agent] = seat

    def _converse(self) -> None:
        """Until neither side has more to say. That takes no time."""
        state, queues, with_news = self._state, self._state.queues, self._around.with_news
        while (
            with_news
            or state.orders
            or queues.has_changes
            or queues.hosted_is_behind
            or self._workload.unsettled
        ):
            for agent in with_news:
                seat = self._seats[agent]
                while agent.outbox.has_news:
                    report = agent.outbox.report(queue=0)
                    reports.receive(state, seat, seat.channel, report)
                    if "results" in report:
                        self._last_result = state.now
            with_news.clear()
            cycle.advance(state, self._propose)
            orders, state.orders = state.orders, {}
            for channel, each in orders.items():
                self._agents[channel].follow(each)
        state.out.attempts.clear()  # there is no store to take them

    def _propose(self, delta: QueueDelta | None, now: float) -> Iterable[Placement]:
        for group in delta.get("ready", ()) if delta else ():
            for number in IdSet.parse(group["units"]):
                self._ready_since.setdefault(number, now)
        return self._scheduler(delta, now)

    def _start(self, ticket: Ticket) -> Result:
        run, spec, now = ticket.run, ticket.spec, self._clock.now
        unit, timeout = self._workload.units[run["key"][1]], spec.get("timeout", math.inf)
        runtime = spec.get("runtime") or min(self._scenario.runtime, timeout)
        result: Result = {"key": run["key"], "outcome": "done", "started": now, "ended": now + runtime}
        if runtime > timeout:
            result["outcome"], result["ended"] = "failed", now + timeout
            result["reason"] = f"its runtime of {runtime:g} s is longer than its timeout of {timeout:g} s"
        elif "outputs" in spec:
            stated = self._scenario.sizes.get(unit.entry.name, {})
            result["outputs"] = sizes.outputs(spec, unit.name, unit.index, stated)

        self._waits.append(now - self._ready_since.pop(unit.number))
        if "inputs" in run:
            self._input_bytes += sum({file["hash"]: file["size"] for file in run["inputs"]}.values())
        ranks = [agent.rank for agent in (unit.agent, *unit.others) if agent]
        missed = unit.number in self._around.missed
        self._spans.append(Span(unit.name, ranks, len(ticket.cores), now, result["ended"], missed))
        return result

    def _figures(self) -> Figures:
        workload, around, makespan = self._workload, self._around, self._last_result
        offered = makespan * sum(len(seat.cores) for seat in self._seats.values())
        used = sum((span.end - span.start) * span.cores * len(span.ranks) for span in self._spans)
        read, done = self._input_bytes, workload.by_state["done"]
        return {
            **self._state.ranks,
            "units": len(workload.units),
            "done": len(done),
            "assumed": sum(entry.size for entry in workload.entries if entry.needs.runtime is None),
            "makespan": makespan,
            "utilisation": used / offered if offered else 0.0,
            "mean_wait": sum(self._waits) / max(1, len(self._waits)),
            "longest_wait": max(self._waits, default=0.0),
            "input_bytes": read,
            "bytes_in": around.inward.carried,
            "bytes_out": around.outward.carried,
            "cache_hit_rate": max(0.0, 1 - around.inward.carried / read) if read else None,
            "not_done": explain(self._state, workload, workload.numbers - done)["causes"],
        }
