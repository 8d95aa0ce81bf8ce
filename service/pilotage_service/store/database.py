"""Opens Postgres or SQLite."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import BindParameter, CursorResult, Executable, event
from sqlalchemy.exc import DataError, IntegrityError, ProgrammingError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from sqlalchemy.ext.compiler import compiles

from pilotage.protocol.problems import Unavailable

log = logging.getLogger("pilotage")

_SQLITE_PRAGMAS = (
    "journal_mode = PERSIST",  # not WAL: its shared memory is unsafe on a network file system
    "journal_size_limit = 4194304",
    "synchronous = FULL",
    "fullfsync = ON",  # on macOS, a plain fsync leaves the data in the disk's cache
)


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
            from pilotage_service.store import postgres  # asyncpg is slow to import

            connect = partial(postgres.connect, f"postgresql://{rest}")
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
    return list(await _execute(database, query))


async def change(database: AsyncEngine, statement: Executable) -> int:
    """Gives its row count."""
    return (await _execute(database, statement)).rowcount


async def _execute(database: AsyncEngine, statement: Executable) -> CursorResult[Any]:
    """The statement commits by itself, so that a frozen process holds no lock."""
    try:
        async with database.connect() as connection:
            await connection.execution_options(isolation_level="AUTOCOMMIT")
            return await connection.execute(statement)
    except (DataError, IntegrityError, ProgrammingError, StoreRefused):
        raise  # trying again would not help
    except Exception as error:  # a driver that cannot connect raises its own errors, or the system's
        log.warning("a query failed: %r", getattr(error, "orig", error))
        raise Unavailable("the service cannot reach its store") from None


def _set_up_sqlite(connection: Any, _record: object) -> None:
    cursor = connection.cursor()
    for pragma in _SQLITE_PRAGMAS:
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


@compiles(BindParameter, "sqlite")
def _spell_out_lists(parameter: BindParameter[Any], compiler: Any, **options: Any) -> Any:
    """Before 3.32, SQLite takes only 999 parameters, and the list of an `IN` may be longer."""
    if parameter.expanding:
        options["literal_execute"] = True
    return compiler.visit_bindparam(parameter, **options)
