"""One leader a database.

The holder raises `beat` every second. A standby takes over, raising `epoch`, once it has watched
`beat` stand still for `LEASE_SECONDS` by its own clock, so no two clocks need agree. Every commit
checks the epoch, so a wrong guess here costs a failover and never data.
"""

import asyncio
import time
from collections.abc import Awaitable
from typing import TypeVar

from sqlalchemy import insert, select, update
from sqlalchemy.ext.asyncio import AsyncEngine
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
        self._watched: tuple[int, int] | None = None
        self._watched_since = 0.0
        self._good_until = 0.0
        self.epoch = 0
        self.holder: str | None = None

    @property
    def is_certain(self) -> bool:
        """Whether no standby can have taken over yet."""
        return time.monotonic() < self._good_until

    async def take(self) -> bool:
        """Take the lease if it is free, ours, or abandoned."""
        asked = time.monotonic()
        async with self._database.begin() as connection:
            if self._watched is None:
                await connection.execute(CreateTable(lease, if_not_exists=True))
            row = (await connection.execute(select(lease.c.epoch, lease.c.beat, lease.c.holder))).first()
            if row is None:
                await connection.execute(insert(lease).values(id=1, epoch=0, beat=0))
            epoch, beat, self.holder = row or (0, 0, None)
            if self._watched != (epoch, beat):
                self._watched, self._watched_since = (epoch, beat), time.monotonic()
            expired = asked - self._watched_since >= LEASE_SECONDS
            if (
                self.holder
                and self.holder != self._me
                and not expired
                and is_running(self.holder) is not False
            ):
                return False
            claim = update(lease).where(lease.c.epoch == epoch, lease.c.beat == beat)
            if not (await connection.execute(claim.values(epoch=epoch + 1, holder=self._me))).rowcount:
                return False
        self.epoch, self.holder = epoch + 1, self._me
        self._good_until = asked + LEASE_SECONDS - RENEW_SECONDS
        return True

    async def keep(self) -> None:
        """Renew the lease until that fails."""
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            asked = time.monotonic()
            await self._update(beat=lease.c.beat + 1)
            self._good_until = asked + LEASE_SECONDS - RENEW_SECONDS

    async def release(self) -> None:
        self._good_until = 0.0
        await self._update(holder=None)

    async def _update(self, **values: object) -> None:
        async with self._database.connect() as connection:
            # One statement that commits by itself, so that a frozen leader holds no lock.
            await connection.execution_options(isolation_level="AUTOCOMMIT")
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
