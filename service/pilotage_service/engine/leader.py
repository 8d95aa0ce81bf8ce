"""The single writer: applies commands to the core, and lets nothing out before its commit."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Generator, Hashable
from contextlib import suppress
from typing import Concatenate, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from sqlalchemy.ext.asyncio import AsyncEngine

from pilotage.protocol.problems import PilotageError, Unavailable
from pilotage_service.core import cycle
from pilotage_service.core.state import State
from pilotage_service.engine.collector import Shield
from pilotage_service.engine.events import RecentEvents
from pilotage_service.engine.hosted import host_scheduler
from pilotage_service.engine.outlets import Outlets
from pilotage_service.settings import Settings
from pilotage_service.store.blobs import Blobs
from pilotage_service.store.lease import Lease
from pilotage_service.store.writer import Commit

log = logging.getLogger("pilotage")

P = ParamSpec("P")
T = TypeVar("T")

_TICK_SECONDS = 0.5
_BREATH_SECONDS = 0.01  # between two passes of a scheduler that is behind, so that requests get in
_IN_DOUBT = "the service stopped leading, or lost its store; a change under way may or may not be stored"


class Leader:
    """One spell as leader. When it ends its memory is dropped, and all who wait on it get a 503."""

    def __init__(self, state: State, database: AsyncEngine, lease: Lease, settings: Settings) -> None:
        self.state = state
        self.database = database
        self.settings = settings
        self.blobs = Blobs(settings.blobs_url)
        self.outlets = Outlets(
            RecentEvents(state.announced.seq, state.announced.cursor, settings.event_window)
        )
        self.ended = False
        self._lease = lease
        self._work = asyncio.Event()
        self._batch_closed = asyncio.Event()
        self._locks = WeakValueDictionary[Hashable, asyncio.Lock]()
        self._hosted = host_scheduler(state) if settings.scheduler else None
        self._next_pass: asyncio.TimerHandle | None = None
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
            if self.state.has_output:
                self._work.set()
            elif self.state.queues.hosted_is_behind:
                if self._next_pass:
                    self._next_pass.cancel()
                self._next_pass = asyncio.get_running_loop().call_later(_BREATH_SECONDS, self._work.set)

    async def in_slices(self, slices: Generator[None, None, T]) -> T:
        """Run a long command. Each slice is worked out while the one before it is stored."""

        def step(_: State) -> StopIteration | None:
            try:
                return next(slices)
            except StopIteration as stop:
                return stop

        shield = Shield()
        try:
            while not (stop := self.apply(step)):
                shield.after_slice()
                await (self._batch_closed.wait() if self._work.is_set() else asyncio.sleep(0))
            result: T = stop.value
            return result
        finally:
            await self.committed()

    def lock(self, *key: Hashable) -> asyncio.Lock:
        """For the few jobs that span several commands, or that change files beside the store."""
        return self._locks.setdefault(key, asyncio.Lock())

    async def committed(self) -> None:
        """Returns once the state as it now stands is stored, by a process that still led."""
        self.check()
        if self.state.has_rows or not self._lease.is_certain:
            batch = self._next_batch
            self._work.set()
        elif self._committing is not None:
            batch = self._committing
        else:
            return
        batch.append(asyncio.get_running_loop().create_future())
        await batch[-1]

    async def progress(self, workload: int | None = None) -> None:
        """Returns after the next commit (that changes this workload), or within a second."""
        self.check()
        await self.outlets.signal(workload).wait()
        self.check()

    async def until(
        self, condition: Callable[[], object], timeout: float | None, workload: int | None = None
    ) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    await self.progress(workload)

    @property
    def is_certain(self) -> bool:
        """Whether no standby can have taken over yet. Any thread may ask."""
        return not self.ended and self._lease.is_certain

    def check(self) -> None:
        if self.ended:
            raise Unavailable(_IN_DOUBT)

    async def run(self, commit: Commit, chores: list[Coroutine[None, None, None]]) -> None:
        tasks = [asyncio.create_task(chore) for chore in (self._tick(), *chores)]
        try:
            await self._write(commit)
        finally:
            self.end()
            for task in tasks:
                task.cancel()

    def end(self) -> None:
        self.ended = True
        for waiter in (*(self._committing or ()), *self._next_batch):
            if not waiter.done():
                waiter.set_exception(Unavailable(_IN_DOUBT))
        self._work.set()
        self._batch_closed.set()
        self.outlets.close()

    async def _write(self, commit: Commit) -> None:
        """Whatever arrives during one commit shares the next."""
        while await self._work.wait() and not self.ended:
            self._work.clear()
            batch = self.apply(cycle.close_batch, self._hosted)
            self._committing, self._next_batch = self._next_batch, []
            self._batch_closed.set()
            self._batch_closed.clear()
            if batch.rows or not self._lease.is_certain:
                await commit(batch.rows)
            self.outlets.send(batch)
            for waiter in self._committing:
                if not waiter.done():
                    waiter.set_result(None)
            self._committing = None
            await asyncio.sleep(0)  # a batch with no rows must not keep the loop to itself

    async def _tick(self) -> None:
        with suppress(Unavailable):
            while True:
                await asyncio.sleep(_TICK_SECONDS)
                self.apply(cycle.tick, self.settings.lost_after, self._hosted)
                self.outlets.wake_all()
