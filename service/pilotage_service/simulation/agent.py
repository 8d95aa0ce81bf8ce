"""An agent that starts no process and moves no byte. Its slots, cache order and outbox are the real ones."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

from pilotage.agent.holdings import Entry, Holdings
from pilotage.agent.outbox import Outbox
from pilotage.agent.slots import PATIENCE, SLOW_TRANSFER, Slots, Ticket
from pilotage.protocol.channel import Orders, Result, Step, Welcome
from pilotage.protocol.files import File, file_id
from pilotage.protocol.idset import IdSet
from pilotage.protocol.workload import UnitSpec
from pilotage_service.simulation.clock import Clock, Link
from pilotage_service.simulation.model import Download, Platform

_read_spec: Callable[[str], UnitSpec] = lru_cache(64)(json.loads)


@dataclass
class Surroundings:
    """What all agents share. `start` is told of each attempt, and gives the result that it will have."""

    platform: Platform
    clock: Clock
    start: Callable[[Ticket], Result]
    inward: Link
    outward: Link
    with_news: dict["SimulatedAgent", None] = field(default_factory=dict)
    downloads: list[Download] = field(default_factory=list)
    missed: set[int] = field(default_factory=set)  # the numbers of the units that caused one


@dataclass(slots=True)
class _Stock:
    entries: dict[str, Entry]
    awaited: int
    is_announced: bool = False


class SimulatedAgent:
    """It asks for no queue: that hides the service's latency, and here there is none."""

    def __init__(self, around: Surroundings, welcome: Welcome) -> None:
        platform = around.platform
        self.rank, self.outbox = welcome["rank"], Outbox()
        self._around, self._clock = around, around.clock
        self._slots = Slots(platform.memory)
        self._slots.use(IdSet.parse(welcome["cores"]), IdSet.parse(welcome["gpus"]))
        self._holdings = Holdings(platform.cache_size, self._note_cached)
        self._inward = Link(platform.bandwidth, around.inward)
        self._outward = Link(platform.bandwidth, around.outward)
        self._stocks: dict[Ticket, _Stock] = {}
        self._wanted: list[Entry] = []

    def follow(self, orders: Orders) -> None:
        if "ack" in orders:
            self.outbox.acknowledge(orders["ack"])
        for run in orders.get("run", ()):
            ticket = Ticket(run, _read_spec(run["spec"]), self._clock.now)
            if "inputs" not in run or self._fetch(ticket):
                self._queue(ticket)
        if "recall" in orders:
            self._give_back([*self._slots.remove(), *(t for t, s in self._stocks.items() if s.awaited)])

    def _fetch(self, ticket: Ticket) -> bool:
        """Whether all its inputs are here already."""
        files, now = ticket.run["inputs"], self._clock.now
        entries = self._holdings.hold(files, ticket)
        stock = self._stocks[ticket] = _Stock(entries, sum(e.content is None for e in entries.values()))
        if self._wanted:
            sizes = {file["hash"]: file["size"] for file in files}
            for entry in self._wanted:
                arrival = self._inward.carry(sizes[entry.hash], now)
                self._clock.at(arrival, partial(self._on_arrival, entry))
            self._wanted.clear()
            self._around.downloads.append(Download(self.rank, now, arrival))
            self._around.missed.add(ticket.run["key"][1])
        if stock.awaited:
            self._clock.at(now + SLOW_TRANSFER, partial(self._announce, ticket, stock))
        return not stock.awaited

    def _note_cached(self, entry: Entry, is_held: bool) -> None:
        if is_held:
            self._wanted.append(entry)
        self.outbox.note_cached(file_id(entry.hash), is_held)
        self._around.with_news[self] = None

    def _announce(self, ticket: Ticket, stock: _Stock) -> None:
        if stock.awaited and ticket in self._stocks:
            stock.is_announced = True
            self._say({"key": ticket.run["key"], "state": "staging_in", "time": self._clock.now})

    def _on_arrival(self, entry: Entry) -> None:
        entry.content = b""
        self._holdings.shelve(entry)
        for ticket in list(entry.users):
            stock = self._stocks[ticket]
            stock.awaited -= 1
            if not stock.awaited:
                ticket.arrived = self._clock.now
                self._queue(ticket)

    def _queue(self, ticket: Ticket) -> None:
        self._slots.add(ticket)
        self._start_what_fits()
        if not ticket.cores:
            self._clock.at(self._clock.now + PATIENCE + SLOW_TRANSFER, self._give_back_overdue)

    def _give_back_overdue(self) -> None:
        self._give_back(self._slots.remove_overdue(self._clock.now))

    def _give_back(self, tickets: list[Ticket]) -> None:
        for ticket in tickets:
            self._release_inputs(ticket)
            self.outbox.returned.append(ticket.run["key"])
            self._around.with_news[self] = None

    def _release_inputs(self, ticket: Ticket) -> _Stock | None:
        if stock := self._stocks.pop(ticket, None):
            for entry in stock.entries.values():
                self._holdings.release(entry, ticket)
        return stock

    def _start_what_fits(self) -> None:
        now = self._clock.now
        while self._slots.queue and (ticket := self._slots.take(now)):
            if (stock := self._release_inputs(ticket)) and stock.is_announced:
                self._say({"key": ticket.run["key"], "state": "running", "time": now})
            result = self._around.start(ticket)
            self._clock.at(result["ended"], partial(self._on_end, ticket, result))

    def _on_end(self, ticket: Ticket, result: Result) -> None:
        self._slots.release(ticket, self._clock.now)
        if files := result.get("outputs"):
            self._store(files, result)
        else:
            self._deliver(result)
        self._start_what_fits()

    def _store(self, files: list[File], result: Result) -> None:
        now = self._clock.now
        stored = self._outward.carry(sum(file["size"] for file in files), now)
        self._clock.at(stored, partial(self._deliver, result))
        if stored > now + SLOW_TRANSFER:
            step: Step = {"key": result["key"], "state": "staging_out", "time": now}
            self._clock.at(now + SLOW_TRANSFER, partial(self._say, step))

    def _say(self, step: Step) -> None:
        self.outbox.steps[step["key"]] = step
        self._around.with_news[self] = None

    def _deliver(self, result: Result) -> None:
        self.outbox.add_result(result)
        self._around.with_news[self] = None
