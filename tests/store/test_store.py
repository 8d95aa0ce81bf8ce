"""The tables, the writer and the lease, on both stores."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from pilotage_service.core.rows import HoldRow, NodeRow, Rows
from pilotage_service.store import lease as lease_module
from pilotage_service.store.database import Deposed, StoreRefused, open_database
from pilotage_service.store.lease import Lease
from pilotage_service.store.loading import ROW_TYPES, load
from pilotage_service.store.schema import migrate, run_revisions
from pilotage_service.store.tables import metadata
from pilotage_service.store.writer import open_writer


@pytest.fixture
async def database(database_url):
    database = open_database(database_url)
    await migrate(database)
    yield database
    await database.dispose()


@pytest.fixture
async def lease(database):
    lease = Lease(database)
    assert await lease.take()
    return lease


def rival(database):
    lease = Lease(database)
    lease._me = "elsewhere/0 1 1"
    return lease


async def test_the_migrations_equal_the_tables(database_url):
    database = open_database(database_url)
    async with database.connect() as connection:
        await connection.run_sync(run_revisions)
        differences = await connection.run_sync(
            lambda sync: compare_metadata(MigrationContext.configure(sync), metadata)
        )
        columns = await connection.run_sync(lambda sync: inspect(sync).get_multi_columns())
    await database.dispose()
    assert differences == []
    for name, table in metadata.tables.items():  # Postgres is sent whole rows
        assert [column["name"] for column in columns[None, name]] == table.columns.keys()


def test_each_row_type_has_its_tables_columns_with_the_key_first():
    assert ROW_TYPES.keys() == metadata.tables.keys()
    for name, row_type in ROW_TYPES.items():
        table = metadata.tables[name]
        assert list(row_type._fields) == table.columns.keys()
        assert list(table.primary_key) == list(table.columns)[: len(table.primary_key)]


async def test_a_store_from_a_newer_release_is_refused(database):
    async with database.begin() as connection:
        await connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StoreRefused, match="9999"):
        await migrate(database)


async def test_rows_are_stored_replaced_and_deleted(database, lease):
    nodes = {rank: NodeRow(rank, f"n{rank}", "{}", True) for rank in range(20_000)}
    first, second = HoldRow("n1", "a", "fan", 1.5), HoldRow("n1", "b", "it's \\ 'été'", 2.5)
    async with open_writer(database, lease.epoch) as commit:
        await commit(Rows(nodes=nodes, holds={("n1", "a"): first, ("n1", "b"): first._replace(holder="b")}))
        await commit(Rows(nodes={0: None}, holds={("n1", "a"): None, ("n1", "b"): second}))
    del nodes[0]
    assert await load(database) == Rows(nodes=nodes, holds={("n1", "b"): second})


async def test_a_batch_that_fails_stores_nothing(database, lease):
    broken = Rows(nodes={0: NodeRow(0, "n0", "{}", True)}, holds={("n0", "a"): HoldRow("n0", "a", None, 0)})
    async with open_writer(database, lease.epoch) as commit:
        with pytest.raises(Exception, match=r"(?i)not.null"):
            await commit(broken)
    assert await load(database) == Rows()


async def test_a_held_lease_is_not_taken_until_it_is_released(database, lease):
    assert not await rival(database).take()
    await lease.release()
    assert await rival(database).take()


async def test_a_deposed_leader_cannot_commit(database, lease, monkeypatch):
    standby = rival(database)
    assert not await standby.take()
    monkeypatch.setattr(lease_module, "LEASE_SECONDS", 0)
    async with open_writer(database, lease.epoch) as commit:
        assert await standby.take()
        with pytest.raises(Deposed):
            await commit(Rows(nodes={0: NodeRow(0, "n0", "{}", True)}))
    assert await load(database) == Rows()
