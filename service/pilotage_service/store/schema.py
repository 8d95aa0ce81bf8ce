"""Brings a store's tables up to date."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text
from sqlalchemy.ext.asyncio import AsyncEngine

from pilotage_service.store.database import StoreRefused

MIGRATIONS = Path(__file__).parent.parent / "migrations"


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
        raise StoreRefused(
            f"the store has format {current}, from a newer Pilotage; this one knows {revisions[-1]}"
        )

    from alembic import command
    from alembic.config import Config

    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver would run DDL outside a transaction
    else:  # or a leader that froze here would keep its successor out
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '30s'")
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
