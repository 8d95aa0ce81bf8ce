"""The single writer: applies commands to the core, and lets nothing out before its commit."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy.ext.asyncio import AsyncEngine

from pilotage.protocol.problems import PilotageError, Unavailable
from pilotage_service.core.state import State
from pilotage_service.engine.events import Frame, RecentEvents
from pilotage_service.settings import Settings
from pilotage_service.store.lease import Lease
from pilotage_service.store.logs import trim
from pilotage_service.store.writer import Commit

log = logging.getLogger("pilotage")

P = ParamSpec("P")
T = TypeVar("T")

_TICK_SECONDS = 0.5
_TRIM_SECONDS = 5
_IN_DOUBT = "the service stopped leading, or lost its store; a change under way may or may not be stored"


class Leader:
    """One spell as leader. When it ends its memory is dropped, and all who wait on it get a 503."""

    def __init__(self, state: State, database: AsyncEngine, lease: Lease, settings: Settings) -> None:
        self.state = state
        self.database = database
        self.settings = settings
        self.events = RecentEvents(state.announced.seq, state.announced.cursor, settings.event_window)
        self.ended = False
        self._lease = lease
        self._work = asyncio.Event()
        self._progress = asyncio.Event()
        self._next_batch: list[asyncio.Future[None]] = []
        self._committing: list[asyncio.Future[None]] | None = None

    async def call(self, command: Callable[Concatenate[State, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a command or a read. Its result, or its refusal, comes once all that it saw is stored."""
        try:
            return self.apply(command, *args, **kwargs)
        finally:
            await self.committed()

    def apply(self, command: Callable[Concatenate[State, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a command now. Its result must not leave this process before `committed`."""
        self.check()
        self.state.now = time.time()
        try:
            return command(self.state, *args, **kwargs)
        except PilotageError:
            raise
        except Exception:
            log.exception("a command failed half way; reloading from the store")
            self.end()
            raise Unavailable(_IN_DOUBT) from None
        finally:
            if self.state.out:
                self._work.set()

    async def committed(self) -> None:
        """Returns once the state as it now stands is stored, by a process that still led."""
        self.check()
        if self._work.is_set() or not self._lease.is_certain:
            batch = self._next_batch
            self._work.set()
        elif self._committing is not None:
            batch = self._committing
        else:
            return
        batch.append(asyncio.get_running_loop().create_future())
        await batch[-1]

    async def progress(self) -> None:
        """Returns after the next commit, or within a second."""
        self.check()
        await self._progress.wait()
        self.check()

    async def until(self, condition: Callable[[], object], timeout: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    await self.progress()

    def check(self) -> None:
        if self.ended:
            raise Unavailable(_IN_DOUBT)

    async def run(self, commit: Commit) -> None:
        chores = [asyncio.create_task(self._tick()), asyncio.create_task(self._trim())]
        try:
            await self._write(commit)
        finally:
            self.end()
            for chore in chores:
                chore.cancel()

    def end(self) -> None:
        self.ended = True
        for waiter in (*(self._committing or ()), *self._next_batch):
            if not waiter.done():
                waiter.set_exception(Unavailable(_IN_DOUBT))
        self._work.set()
        self._progress.set()
        self.events.wake()

    async def _write(self, commit: Commit) -> None:
        """Whatever arrives during one commit shares the next."""
        while await self._work.wait() and not self.ended:
            self._work.clear()
            rows = self.state.take_output()
            self._committing, self._next_batch = self._next_batch, []
            await commit(rows)
            if events := list(rows.events.values()):
                self.events.publish(events[-1].seq, events[-1].cursor, list(map(Frame.of_event, events)))
            for waiter in self._committing:
                if not waiter.done():
                    waiter.set_result(None)
            self._committing = None
            self._signal_progress()

    def _signal_progress(self) -> None:
        self._progress.set()
        self._progress.clear()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self.events.wake()
            self._signal_progress()

    async def _trim(self) -> None:
        trimmed = None
        while True:
            await asyncio.sleep(_TRIM_SECONDS)
            first_kept = (
                max(0, self.events.seq - self.settings.event_window),
                max(0, self.state.last_history_id - self.settings.history_window + 1),
            )
            if first_kept != trimmed:
                try:
                    await self.committed()
                    await trim(self.database, *first_kept)
                    trimmed = first_kept
                except Exception as error:  # the lease notices a store that is gone
                    log.warning("old events were not trimmed: %r", error)
