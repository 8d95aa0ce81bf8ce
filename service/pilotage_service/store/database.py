"""Opens Postgres or SQLite."""

from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Executable, event
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

_CONNECT_SECONDS = 4


class StoreRefused(Exception):
    """The store cannot be used, and waiting will not change that."""


class Deposed(Exception):
    """Another process has taken the lease."""

    def __init__(self) -> None:
        super().__init__("another process has taken the lease")


def open_database(url: str) -> AsyncEngine:
    scheme, _, rest = url.partition("://")
    match scheme.partition("+")[0]:
        case "postgresql" | "postgres":
            connect = partial(_connect_to_postgres, f"postgresql://{rest}")
            return create_async_engine("postgresql+asyncpg://", async_creator=connect, pool_size=8)
        case "sqlite" if rest.strip("/") not in ("", ":memory:"):
            Path(rest[1:]).touch(mode=0o600)
            # One connection, because with a rollback journal a reader would lock the writer out.
            database = create_async_engine(
                f"sqlite+aiosqlite://{rest}", pool_size=1, max_overflow=0, pool_timeout=3600
            )
            event.listen(database.sync_engine, "connect", _set_up_sqlite)
            return database
    raise StoreRefused("the database URL must be postgresql://USER@HOST:PORT/NAME or sqlite:///PATH")


async def fetch(database: AsyncEngine, query: Executable) -> list[Any]:
    async with database.connect() as connection:
        await connection.execution_options(isolation_level="AUTOCOMMIT")
        return list(await connection.execute(query))


async def change(database: AsyncEngine, statement: Executable) -> int:
    """Run a statement that commits by itself, so that a frozen process holds no lock. Gives its row count."""
    async with database.connect() as connection:
        await connection.execution_options(isolation_level="AUTOCOMMIT")
        return (await connection.execute(statement)).rowcount


async def _connect_to_postgres(url: str) -> Any:
    import asyncpg

    try:
        # asyncpg reads the URL itself, so that libpq's parameters (sslmode, host) work.
        connection = await asyncpg.connect(url, timeout=_CONNECT_SECONDS)
    except (
        asyncpg.InvalidAuthorizationSpecificationError,
        asyncpg.InvalidCatalogNameError,
        ValueError,
    ) as error:
        raise StoreRefused(f"Postgres refused: {error}") from None
    # Every query goes by a key, and a plan made while a table was empty must not scan it once it is full.
    # A server that does not wait for its disk would lose what was acknowledged.
    await connection.execute(
        "SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan;"
        "SELECT set_config('synchronous_commit', 'on', false) "
        "WHERE current_setting('synchronous_commit') = 'off'"
    )
    return connection


def _set_up_sqlite(connection: Any, _record: object) -> None:
    cursor = connection.cursor()
    # Not WAL: its shared memory is unsafe on a network file system.
    for pragma in ("journal_mode = PERSIST", "journal_size_limit = 4194304", "synchronous = FULL"):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()
