"""One leader a database.

The holder raises `beat` every second. A standby takes over, raising `epoch`, once it has watched
`beat` stand still for `LEASE_SECONDS` by its own clock, so no two clocks need agree. Every commit
checks the epoch, so a wrong guess here costs a failover and never data.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, nullcontext
from typing import TypeVar

from sqlalchemy import insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine
from sqlalchemy.schema import CreateTable

from pilotage.protocol.process import is_running, this_process
from pilotage_service.store.database import Deposed
from pilotage_service.store.tables import lease

LEASE_SECONDS = 5.0
RENEW_SECONDS = 1.0
_PATIENCE_TICKS, _TICK_SECONDS = 8, 0.5

T = TypeVar("T")


class Lease:
    def __init__(self, database: AsyncEngine) -> None:
        self._database = database
        self._me = this_process()
        self._watched = (-1, -1)  # epoch and beat
        self._watched_since = 0.0
        self._first_beat = 0  # that it saw of this epoch
        self._good_until = 0.0
        self.epoch = 0
        self.holder: str | None = None

    @property
    def is_certain(self) -> bool:
        """Whether no standby can have taken over yet."""
        return time.monotonic() < self._good_until

    @property
    def holders_epoch(self) -> int:
        return self._watched[0]

    @property
    def beats_watched(self) -> int:
        return self._watched[1] - self._first_beat

    async def take(self) -> bool:
        """Take the lease if it is free, ours, or abandoned."""
        async with self._connect() as connection:
            return await _patiently(self._take(connection))

    async def keep(self) -> None:
        """Renew the lease until that fails."""
        # On Postgres it keeps a connection, so as never to queue behind readers. SQLite has only one.
        async with nullcontext() if self._database.dialect.name == "sqlite" else self._connect() as kept:
            while True:
                await asyncio.sleep(RENEW_SECONDS)
                asked = time.monotonic()
                async with nullcontext(kept) if kept else self._connect() as connection:
                    await self._update(connection, beat=lease.c.beat + 1)
                self._good_until = asked + LEASE_SECONDS - RENEW_SECONDS

    async def release(self) -> None:
        self._good_until = 0.0
        async with self._connect() as connection:
            await self._update(connection, holder=None)

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[AsyncConnection]:
        """Each statement commits by itself, so that a frozen process holds no lock."""
        async with self._database.connect() as connection:
            yield await connection.execution_options(isolation_level="AUTOCOMMIT")

    async def _take(self, connection: AsyncConnection) -> bool:
        asked = time.monotonic()
        if self.holders_epoch < 0:
            await connection.execute(CreateTable(lease, if_not_exists=True))
        row = (await connection.execute(select(lease.c.epoch, lease.c.beat, lease.c.holder))).first()
        if row is None:
            await connection.execute(insert(lease).values(id=1, epoch=0, beat=0))
        epoch, beat, self.holder = row or (0, 0, None)
        self._watch(epoch, beat)
        expired = asked - self._watched_since >= LEASE_SECONDS
        if self.holder and self.holder != self._me and not expired and is_running(self.holder) is not False:
            return False
        claim = update(lease).where(lease.c.epoch == epoch, lease.c.beat == beat)
        if not (await connection.execute(claim.values(epoch=epoch + 1, holder=self._me))).rowcount:
            return False
        self.epoch, self.holder = epoch + 1, self._me
        self._watch(self.epoch, beat)
        self._good_until = asked + LEASE_SECONDS - RENEW_SECONDS
        return True

    def _watch(self, epoch: int, beat: int) -> None:
        if epoch != self.holders_epoch:
            self._first_beat = beat
        if self._watched != (epoch, beat):
            self._watched, self._watched_since = (epoch, beat), time.monotonic()

    async def _update(self, connection: AsyncConnection, **values: object) -> None:
        renewal = update(lease).where(lease.c.epoch == self.epoch).values(values)
        if not (await _patiently(connection.execute(renewal))).rowcount:
            raise Deposed


async def _patiently(work: Awaitable[T]) -> T:
    """A timeout counted in ticks, so that a pause of this process is not blamed on the store."""
    task = asyncio.ensure_future(work)
    try:
        for _ in range(_PATIENCE_TICKS):
            if (await asyncio.wait([task], timeout=_TICK_SECONDS))[0]:
                return task.result()
        raise TimeoutError(f"no answer for {_PATIENCE_TICKS * _TICK_SECONDS:g} s")
    finally:
        if task.cancel():
            await asyncio.wait([task])
