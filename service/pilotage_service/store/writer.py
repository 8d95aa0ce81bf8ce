"""Commits a batch of rows, whole or not at all, and only under the lease's current epoch.

The statements are built once and run on the driver: SQLAlchemy's own execution would cost more
than the commit.
"""

import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, closing
from functools import cache, partial
from itertools import chain, count
from typing import Any, NamedTuple

from prometheus_client import Histogram
from sqlalchemy.ext.asyncio import AsyncEngine

from pilotage_service.core.rows import Rows
from pilotage_service.store.database import Deposed
from pilotage_service.store.tables import metadata

Commit = Callable[[Rows], Awaitable[None]]

COMMIT_SECONDS = Histogram(
    "pilotage_commit_seconds",
    "How long commits take",
    buckets=[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5],
    registry=None,
)

_POSTGRES_TYPES = {int: "int8", float: "float8", str: "text", bool: "bool", bytes: "bytea"}
_STUCK_SECONDS = 60  # the lease has another connection, and would not notice that this one is dead


class _Write(NamedTuple):
    """Deletes rows of one table by key, or stores them."""

    table: str
    deletes: bool

    def arrays(self, values: list[tuple[Any, ...]]) -> Iterable[object]:
        """For Postgres. Rows go whole, since asyncpg encodes a field faster than an array's element."""
        return zip(*values, strict=True) if self.deletes else [values]

    @property
    def array_types(self) -> list[str]:
        key = metadata.tables[self.table].primary_key
        return [_POSTGRES_TYPES[column.type.python_type] for column in key] if self.deletes else [self.table]

    def sql(self, source: str) -> str:
        table = metadata.tables[self.table]
        key = ", ".join(f'"{column.name}"' for column in table.primary_key)
        if self.deletes:
            return f"DELETE FROM {self.table} WHERE ({key}) IN ({source})"
        names = ", ".join(f'"{column.name}"' for column in table.columns)
        rest = ", ".join(f'"{c.name}" = excluded."{c.name}"' for c in table.columns if not c.primary_key)
        action = f"UPDATE SET {rest}" if rest else "NOTHING"
        return f"INSERT INTO {self.table} ({names}) {source} ON CONFLICT ({key}) DO {action}"


@asynccontextmanager
async def open_writer(database: AsyncEngine, epoch: int) -> AsyncIterator[Commit]:
    if database.dialect.name == "sqlite":
        yield partial(_timed, partial(_commit_to_sqlite, database, epoch))
        return
    async with database.connect() as connection:
        driver: Any = (await connection.get_raw_connection()).driver_connection
        try:
            yield partial(_timed, partial(_commit_to_postgres, driver, epoch))
        finally:
            driver.terminate()  # a commit may be in doubt on it
            await connection.invalidate()


async def _timed(commit: Commit, rows: Rows) -> None:
    start = time.perf_counter()
    await commit(rows)
    COMMIT_SECONDS.observe(time.perf_counter() - start)


def _writes(rows: Rows) -> Iterator[tuple[_Write, list[tuple[Any, ...]]]]:
    for table, changes in vars(rows).items():
        if changes:
            if stored := list(filter(None, changes.values())):
                yield _Write(table, deletes=False), stored
            if len(stored) < len(changes):
                keys = [k if isinstance(k, tuple) else (k,) for k, row in changes.items() if row is None]
                yield _Write(table, deletes=True), keys


async def _commit_to_postgres(driver: Any, epoch: int, rows: Rows) -> None:
    writes = dict(_writes(rows))
    arrays = [array for write, values in writes.items() for array in write.arrays(values)]
    if not await driver.fetchval(_postgres_statement(tuple(writes)), epoch, *arrays, timeout=_STUCK_SECONDS):
        raise Deposed


@cache
def _postgres_statement(writes: tuple[_Write, ...]) -> str:
    """One statement, so one round trip. The share lock makes a takeover wait for a commit under way."""
    numbers = count(2)
    steps = ["leader AS MATERIALIZED (SELECT FROM lease WHERE epoch = $1 FOR KEY SHARE)"]
    for write in writes:
        arrays = ", ".join(f"${next(numbers)}::{type}[]" for type in write.array_types)
        source = f"SELECT * FROM unnest({arrays}) WHERE EXISTS (SELECT FROM leader)"
        steps.append(f"step{len(steps)} AS ({write.sql(source)})")
    return f"WITH {', '.join(steps)} SELECT count(*) FROM leader"


@cache
def _most_sqlite_values() -> int:
    with closing(sqlite3.connect(":memory:")) as connection:
        return min(30_000, connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER))


async def _commit_to_sqlite(database: AsyncEngine, epoch: int, rows: Rows) -> None:
    async with database.connect() as connection:  # which rolls back what is left open
        driver: Any = (await connection.get_raw_connection()).driver_connection
        # A long commit keeps renewals out, so it counts as one.
        if not (await driver.execute("UPDATE lease SET beat = beat + 1 WHERE epoch = ?", [epoch])).rowcount:
            raise Deposed
        for write, values in _writes(rows):
            # Many rows a statement: `executemany` would wait for the GIL after every row.
            size, slots = _most_sqlite_values() // len(values[0]), f"({', '.join('?' * len(values[0]))})"
            for start in range(0, len(values), size):
                chunk = values[start : start + size]
                source = f"SELECT * FROM (VALUES {', '.join([slots] * len(chunk))}) WHERE true"
                await driver.execute(write.sql(source), list(chain.from_iterable(chunk)))
        await driver.commit()
