"""Turns orders into attempts, and attempts into reports. It carries on whether or not it is connected."""

import asyncio
import json
import logging
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from pilotage.agent.attempt import Attempt, Surroundings
from pilotage.agent.cache import Cache
from pilotage.agent.filling import Filler
from pilotage.agent.folder import Folder
from pilotage.agent.inputs import Inputs
from pilotage.agent.killer import GRACE, Killer
from pilotage.agent.launcher import CannotStart, Launcher
from pilotage.agent.outbox import Outbox
from pilotage.agent.reaper import Reaper
from pilotage.agent.slots import Slots, Ticket
from pilotage.agent.steps import Steps
from pilotage.agent.uploads import Uploads
from pilotage.agent.walltime import Walltime
from pilotage.protocol.channel import Key, Orders, Outcome, Peeked, Report, Result, Run, Welcome
from pilotage.protocol.idset import IdSet
from pilotage.sdk.transfers import Transfers

if TYPE_CHECKING:
    from pilotage.protocol.workload import UnitSpec

log = logging.getLogger(__name__)

_REPORT_EVERY = 0.03  # while there is news, and no core waits for it

_read_spec: Callable[[str], "UnitSpec"] = lru_cache(64)(json.loads)


class Runner:
    def __init__(
        self,
        launcher: Launcher,
        memory: int,
        marks: range,
        folder: Folder,
        cache: Cache,
        transfers: Transfers,
        *,
        in_pilot: bool,
    ) -> None:
        self.outbox = Outbox()
        self.report_is_due = asyncio.Event()
        self.changed = asyncio.Event()  # for `until`
        self._loop = asyncio.get_running_loop()
        self._launcher, self._slots, self._marks = launcher, Slots(memory), iter(marks)
        self._running: dict[int, Attempt] = {}  # by mark, for as long as they hold cores
        self._reaper = Reaper()
        self._unreported: dict[Key, Attempt] = {}  # until the outbox has their result
        self._killer = Killer(marks, self._running, self._notice_emptiness)
        self.uploads = Uploads(transfers, self._deliver, in_pilot=in_pilot)
        self._inputs = Inputs(cache, folder, self._on_fetched, self._on_placed)
        self._steps = Steps(self.outbox, self._inputs, self.uploads, self._tick_soon)
        self._values: dict[str, str] = {}
        self.walltime = Walltime(lambda grace: self.leave("expired", "its pilot's walltime ran out", grace))
        self._around = Surroundings(self._loop, folder, self._killer, self._answer, self._on_end)
        self._recall = 0  # the number of the recall to confirm, once nothing runs
        self.is_leaving = self.is_abandoned = False
        self._will_tick = False

    def held(self) -> dict[Key, str]:
        """The attempts whose results the service has not acknowledged, each with its term."""
        running = {key: attempt.ticket.run["term"] for key, attempt in self._unreported.items()}
        return running | {result["key"]: result["term"] for result in self.outbox.results()}

    def on_welcome(self, welcome: Welcome) -> None:
        forget = set(map(_key, welcome["forget"]))
        self._slots.use(IdSet.parse(welcome["cores"]), IdSet.parse(welcome["gpus"]))
        self.outbox.start_over(forget)
        self._values = welcome["values"]
        self.walltime.set(welcome)
        self._forget(forget)
        for attempt in self._unreported.values():
            self._steps.repeat(attempt)
        self._tick_soon()
        self.report_is_due.set()

    def on_disconnect(self) -> None:
        self._withdraw()
        self._recall = 0
        for attempt in self._unreported.values():
            attempt.peeks.clear()

    def follow(self, orders: Orders) -> None:
        if "ack" in orders:
            self.outbox.acknowledge(orders["ack"])
            self.changed.set()
        if "forget" in orders:
            self._forget(set(map(_key, orders["forget"])))
        now = time.monotonic()
        for run in orders.get("run", ()):
            self._accept(run, now)
        if "cancel" in orders:
            canceled = set(map(_key, orders["cancel"]))
            self._give_back(self._withdraw(lambda ticket: ticket.run["key"] in canceled))
            for key in canceled & self._unreported.keys():
                self._unreported[key].stop("canceled")
                self.uploads.cancel(self._unreported[key])
        if "recall" in orders:
            self._give_back(self._withdraw())
            self._recall = orders["recall"] or self._recall
            self._notice_emptiness()
        for peek in orders.get("peek", ()):
            if attempt := self._unreported.get(_key(peek["key"])):
                attempt.peek(peek)
            else:
                self._answer({"id": peek["id"], "data": ""})
        if "leave" in orders:
            self.abandon(orders["leave"])
        self._advance()

    def report(self) -> Report:
        report = self.outbox.report(0 if self.is_leaving else self._slots.appetite(time.monotonic()))
        if not self.outbox.has_news:
            self.report_is_due.clear()
        return report

    def leave(self, outcome: Outcome, reason: str, grace: float) -> None:
        """Asked again, it can only shorten the grace."""
        self._killer.grace = min(grace, self._killer.grace) if self.is_leaving else grace
        self.is_leaving = True
        self.uploads.note_leaving(outcome, reason)
        self._give_back(self._withdraw())
        for attempt in list(self._running.values()):
            attempt.stop(outcome, reason)
        self._killer.hurry()
        self.changed.set()

    def abandon(self, reason: str) -> None:
        """Leaves with nobody to report to."""
        log.info("its pilot has ended: %s", reason)
        self.is_abandoned = True
        self._forget(set(self._unreported))
        self.leave("lost", reason, GRACE)

    def say_goodbye(self) -> None:
        self.outbox.goodbye = True
        self.report_is_due.set()

    @property
    def has_processes(self) -> bool:
        return bool(self._running) or not self._killer.is_idle

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self.changed.clear()
            await self.changed.wait()

    def _accept(self, run: Run, now: float) -> None:
        run["key"] = _key(run["key"])
        ticket = Ticket(run, _read_spec(run["spec"]), now)
        if "{{" in run["spec"]:
            ticket.filler = Filler(run["index"], self._values)
            try:
                ticket.spec = ticket.filler.spec(ticket.spec)
            except ValueError as error:
                return self._fail(ticket, str(error))
        if self.is_leaving:
            self._give_back([ticket])
        elif "inputs" not in run or self._inputs.fetch(ticket):
            self._slots.add(ticket)
        else:
            self._steps.staging[ticket] = now
        return None

    def _on_fetched(self, ticket: Ticket, problem: str | None) -> None:
        if problem:
            self._fail(ticket, problem)
        else:
            ticket.arrived = time.monotonic()
            self._slots.add(ticket)
        self._advance()

    def _on_placed(self, ticket: Ticket, problem: str | None) -> None:
        if problem:
            self._fail(ticket, problem)
        else:
            self._start(ticket)
        self._advance()

    def _withdraw(self, unwanted: Callable[[Ticket], bool] = lambda ticket: True) -> list[Ticket]:
        """Takes out units that have not started, whether they wait for cores or for their inputs."""
        tickets = [*self._slots.remove(unwanted), *filter(unwanted, self._inputs.under_way)]
        for ticket in tickets:
            self._let_go(ticket)
        return tickets

    def _let_go(self, ticket: Ticket) -> None:
        """Frees what a unit holds that will not start."""
        self._inputs.release(ticket)
        self.outbox.steps.pop(ticket.run["key"], None)
        if ticket.cores:
            self._slots.release(ticket, time.monotonic())

    def _fail(self, ticket: Ticket, reason: str) -> None:
        self._let_go(ticket)
        key, term, now = ticket.run["key"], ticket.run["term"], time.time()
        self.outbox.add_result(
            {"key": key, "term": term, "outcome": "failed", "started": now, "ended": now, "reason": reason}
        )

    def _forget(self, keys: set[Key]) -> None:
        self._withdraw(lambda ticket: ticket.run["key"] in keys)
        self.outbox.forget(keys)
        for key in keys & self._unreported.keys():
            attempt = self._unreported.pop(key)
            attempt.is_forgotten = True
            attempt.stop("canceled")
            self.uploads.drop(attempt)

    def _advance(self) -> None:
        """Starts what fits, and decides how soon the service must hear."""
        slots, outbox = self._slots, self.outbox
        while ticket := slots.take(time.monotonic()):
            if not self.walltime.has_room_for(ticket.spec.get("runtime", 0)):
                self._let_go(ticket)
                self._give_back([ticket])
            elif "inputs" not in ticket.run or self._inputs.place(ticket, self._launcher.cwd_of(ticket)):
                self._start(ticket)
        if outbox.has_news and (slots.has_idle_core or (slots.is_running_low and not outbox.awaits_ack)):
            self.report_is_due.set()
        self._tick_soon()

    def _start(self, ticket: Ticket) -> None:
        key, mark, now = ticket.run["key"], next(self._marks), time.time()
        try:
            child = self._launcher.start(ticket, mark)
        except CannotStart as error:
            self._fail(ticket, str(error))
            return
        attempt = Attempt(self._around, ticket, mark, child, now)
        self._running[mark] = self._reaper.children[child.pid] = self._unreported[key] = attempt
        self._steps.note_start(attempt)

    def _on_end(self, attempt: Attempt) -> None:
        del self._running[attempt.mark]
        self._steps.note_end(attempt)
        self._slots.release(attempt.ticket, time.monotonic())
        self._killer.sweep_soon()
        result = attempt.result()
        self._launcher.note_end(attempt.ticket, result)
        self.uploads.add(attempt, result)
        if attempt in self.uploads.under_way and attempt.stores_files:
            self._steps.staging[attempt] = time.monotonic()
        self._advance()

    def _deliver(self, attempt: Attempt, result: Result) -> None:
        if attempt.is_forgotten:
            for capture in attempt.captures.values():
                capture.discard()
        else:
            del self._unreported[attempt.key]
            result["term"] = attempt.ticket.run["term"]
            self.outbox.add_result(result)
            self._tick_soon()
            if attempt.stores_files:  # `_on_end` advanced before this result was there to report
                self._advance()
        attempt.answer_peeks()
        self._notice_emptiness()

    def _answer(self, peeked: Peeked) -> None:
        self.outbox.peeked.append(peeked)
        self.report_is_due.set()

    def _give_back(self, tickets: list[Ticket]) -> None:
        if tickets:
            self.outbox.returned += [ticket.run["key"] for ticket in tickets]
            self.report_is_due.set()

    def _notice_emptiness(self) -> None:
        self.changed.set()
        if self._running or not (self._recall or self.is_leaving):
            return
        self._killer.hurry()
        if self._recall and not self.has_processes and not self.uploads:
            self.outbox.empty, self._recall = self._recall, 0
            self.report_is_due.set()

    def _tick_soon(self) -> None:
        if not self._will_tick:
            self._will_tick = True
            self._loop.call_later(_REPORT_EVERY, self._tick)

    def _tick(self) -> None:
        self._will_tick, now = False, time.monotonic()
        for ticket in (overdue := self._slots.remove_overdue(now)):
            self._let_go(ticket)
        self._give_back(overdue)
        self._steps.announce_slow_transfers(now)
        appetite = self._slots.appetite(now)
        if self.outbox.has_news or not appetite <= self.outbox.asked_queue <= 2 * appetite:
            self.report_is_due.set()
        if self._slots.queue or appetite or self._slots.foresees_an_end or self._steps.staging:
            self._tick_soon()


def _key(listed: Iterable[int]) -> Key:
    workload, unit, attempt = listed
    return workload, unit, attempt
