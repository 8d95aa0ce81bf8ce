"""Brings a store's tables up to date."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text
from sqlalchemy.ext.asyncio import AsyncEngine

from pilotage_service.store.database import StoreRefused
from pilotage_service.store.tables import metadata

MIGRATIONS = Path(__file__).parent.parent / "migrations"


class NewerFormat(StoreRefused):
    """A newer release has migrated the store."""


async def migrate(database: AsyncEngine) -> None:
    async with database.begin() as connection:
        await connection.run_sync(_upgrade)


def _upgrade(connection: Connection) -> None:
    revisions = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
    current = None
    if inspect(connection).has_table("alembic_version"):
        current = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if current == revisions[-1]:
        return  # without importing Alembic, which is slow
    if current and current not in revisions:
        raise NewerFormat(
            f"the store has format {current}, from a newer Pilotage; this one knows {revisions[-1]}"
        )
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver would run DDL outside a transaction
    else:  # or a leader that froze here would keep its successor out
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '30s'")
    if current is None and connection.dialect.name == "sqlite":
        _create(connection, revisions[-1])
    else:
        run_revisions(connection)


def _create(connection: Connection, revision: str) -> None:
    """What the revisions would make, without Alembic: every `pilotage run` waits for a new store."""
    metadata.create_all(connection)
    connection.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
    connection.execute(text("INSERT INTO alembic_version VALUES (:revision)"), {"revision": revision})


def run_revisions(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
