"""Turns orders into attempts, and attempts into reports. It carries on whether or not it is connected."""

import asyncio
import json
import os
import signal
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from pilotage.agent.attempt import Attempt, Surroundings
from pilotage.agent.folder import Folder
from pilotage.agent.killer import Killer
from pilotage.agent.launcher import CannotStart, Launcher
from pilotage.agent.outbox import Outbox
from pilotage.agent.slots import Slots, Ticket
from pilotage.agent.uploads import Uploads
from pilotage.protocol.channel import Key, Orders, Peeked, Report, Result, Welcome
from pilotage.protocol.idset import IdSet
from pilotage.sdk.locator import Locator

if TYPE_CHECKING:
    from pilotage.protocol.workload import UnitSpec

_WATCH_AFTER = 0.005
_REPORT_EVERY = 0.03  # while there is news, and no core waits for it

_read_spec: Callable[[str], "UnitSpec"] = lru_cache(64)(json.loads)


class Runner:
    def __init__(
        self, launcher: Launcher, memory: int, marks: range, folder: Folder, locator: Locator
    ) -> None:
        self.outbox = Outbox()
        self.report_is_due = asyncio.Event()
        self.changed = asyncio.Event()  # for `until`
        self._loop = asyncio.get_running_loop()
        self._launcher, self._slots, self._marks = launcher, Slots(memory), iter(marks)
        self._running: dict[int, Attempt] = {}  # by mark, for as long as they hold cores
        self._children: dict[int, Attempt] = {}  # by process id, until reaped
        self._unreported: dict[Key, Attempt] = {}  # until the outbox has their result
        self._unwatched: dict[Attempt, None] = {}
        self._killer = Killer(marks, self._running, self._notice_emptiness)
        self.uploads = Uploads(locator, self._deliver)
        self._around = Surroundings(self._loop, folder, self._killer, self._answer, self._on_end)
        self._recall = 0
        self._is_leaving = self._will_reap = self._will_watch = self._will_tick = False
        signal.signal(signal.SIGCHLD, self._on_sigchld)  # uvloop's add_signal_handler refuses this one

    def held(self) -> list[Key]:
        return [*self._unreported, *(result["key"] for result in self.outbox.results())]

    def on_welcome(self, welcome: Welcome) -> None:
        forget = set(map(_key, welcome["forget"]))
        self._slots.use(IdSet.parse(welcome["cores"]), IdSet.parse(welcome["gpus"]))
        self.outbox.start_over(forget)
        for attempt in list(self._unreported.values()):
            if attempt.key in forget:
                del self._unreported[attempt.key]
                attempt.is_forgotten = True
                attempt.stop("canceled")
                self.uploads.give_up(attempt)
            else:
                self._say_running(attempt)
        self.report_is_due.set()

    def on_disconnect(self) -> None:
        self._slots.remove()
        self._recall = 0
        for attempt in self._unreported.values():
            attempt.peeks.clear()

    def follow(self, orders: Orders) -> None:
        if "ack" in orders:
            self.outbox.acknowledge(orders["ack"])
            self.changed.set()
        now = time.monotonic()
        for run in orders.get("run", ()):
            run["key"] = _key(run["key"])
            self._slots.add(Ticket(run, _read_spec(run["spec"]), now))
        if "cancel" in orders:
            canceled = set(map(_key, orders["cancel"]))
            self._give_back(self._slots.remove(lambda ticket: ticket.run["key"] in canceled))
            for key in canceled & self._unreported.keys():
                self._unreported[key].stop("canceled")
        if "recall" in orders:
            self._give_back(self._slots.remove())
            self._recall = orders["recall"] or self._recall
            self._notice_emptiness()
        for peek in orders.get("peek", ()):
            if attempt := self._unreported.get(_key(peek["key"])):
                attempt.peek(peek)
            else:
                self._answer({"id": peek["id"], "data": ""})
        self._advance()

    def report(self) -> Report:
        report = self.outbox.report(0 if self._is_leaving else self._slots.appetite(time.monotonic()))
        if not self.outbox.has_news:
            self.report_is_due.clear()
        return report

    def leave(self, reason: str) -> None:
        self._is_leaving = True
        self._give_back(self._slots.remove())
        for attempt in list(self._running.values()):
            attempt.stop("lost", reason)
        self._killer.hurry()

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

    def _advance(self) -> None:
        """Starts what fits, and decides how soon the service must hear."""
        slots, outbox = self._slots, self.outbox
        while not self._is_leaving and (ticket := slots.take(time.monotonic())):
            self._start(ticket)
        if outbox.has_news and (slots.has_idle_core or (slots.is_running_low and not outbox.awaits_ack)):
            self.report_is_due.set()
        self._tick_soon()

    def _start(self, ticket: Ticket) -> None:
        key, mark, now = ticket.run["key"], next(self._marks), time.time()
        try:
            child = self._launcher.start(ticket, mark)
        except CannotStart as error:
            self._slots.release(ticket, time.monotonic())
            self.outbox.add_result(
                {"key": key, "outcome": "failed", "started": now, "ended": now, "reason": str(error)}
            )
            return
        attempt = Attempt(self._around, ticket, mark, child, now)
        self._running[mark] = self._children[child.pid] = self._unreported[key] = attempt
        self._unwatched[attempt] = None
        if not self._will_watch:
            self._will_watch = True
            self._loop.call_later(_WATCH_AFTER, self._watch)

    def _watch(self) -> None:
        self._will_watch = False
        for attempt in self._unwatched:
            attempt.watch()
            if not attempt.is_forgotten:
                self._say_running(attempt)
        self._unwatched.clear()
        self._tick_soon()

    def _say_running(self, attempt: Attempt) -> None:
        self.outbox.steps[attempt.key] = {"key": attempt.key, "state": "running", "time": attempt.started}

    def _on_sigchld(self, *_: object) -> None:
        if not self._will_reap and not self._loop.is_closed():
            self._will_reap = True
            self._loop.call_soon_threadsafe(self._reap)

    def _reap(self) -> None:
        self._will_reap = False
        exits = []
        try:
            while (found := os.waitpid(-1, os.WNOHANG))[0]:
                exits.append(found)
        except ChildProcessError:
            pass
        for pid, status in exits:
            if attempt := self._children.pop(pid, None):
                attempt.on_exit(status)

    def _on_end(self, attempt: Attempt) -> None:
        del self._running[attempt.mark]
        self._unwatched.pop(attempt, None)
        self._slots.release(attempt.ticket, time.monotonic())
        self._killer.sweep_soon()
        self.uploads.add(attempt)
        self._advance()

    def _deliver(self, attempt: Attempt, result: Result) -> None:
        if attempt.is_forgotten:
            for capture in attempt.captures.values():
                capture.discard()
        else:
            del self._unreported[attempt.key]
            self.outbox.add_result(result)
            self._tick_soon()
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
        if self._running or not (self._recall or self._is_leaving):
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
        self._give_back(self._slots.remove_overdue(now))
        appetite = self._slots.appetite(now)
        if self.outbox.has_news or 2 * appetite < self.outbox.asked_queue:
            self.report_is_due.set()
        if self._slots.queue or appetite:
            self._tick_soon()


def _key(listed: Iterable[int]) -> Key:
    workload, unit, attempt = listed
    return workload, unit, attempt
