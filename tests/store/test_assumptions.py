"""Stores that are not set up as the service would wish."""

import sqlite3

import pytest
from sqlalchemy import text

from pilotage_service.core.rows import FileRow, Rows
from pilotage_service.store import writer
from pilotage_service.store.database import StoreRefused, fetch, open_database
from pilotage_service.store.files import blobs_in_use
from pilotage_service.store.lease import Lease
from pilotage_service.store.schema import migrate
from tests.rig.api import inventory
from tests.rig.pgbouncer import PGBOUNCER, pgbouncer
from tests.rig.postgres import sql
from tests.rig.wait import until
from tests.rig.workloads import submit, unit

needs_pgbouncer = pytest.mark.skipif(not PGBOUNCER, reason="needs PgBouncer")


async def setting(url, name):
    database = open_database(url)
    try:
        return (await fetch(database, text(f"SHOW {name}")))[0][0]
    finally:
        await database.dispose()


@pytest.fixture
def hasty_database(postgres):
    url = postgres.new_database()
    sql(url, f"ALTER DATABASE {url.rpartition('/')[2].partition('?')[0]} SET synchronous_commit = off")
    return url


@needs_pgbouncer
def test_a_leader_and_a_standby_work_through_pgbouncer(make_service, postgres, tmp_path):
    with pgbouncer(postgres.new_database(), tmp_path) as url:
        options = {"db": f"{url}?pgbouncer=true", "args": ["--blobs", tmp_path / "blobs"], "start": False}
        old, new = make_service(**options).start(), make_service(**options).start(ready=False)
        old.load(inventory("a,b", "0-1", cores="0-1"))
        old.start_agents("a")
        workload = submit(old, unit("u", "echo {{index}}", array="0-99"))
        assert workload.wait()["ok"]
        assert [workload.output(f"u.{index}") for index in range(10)] == [b"%d\n" % n for n in range(10)]
        old.do("drain", "b")
        old.kill()
        until(new.is_ready)
        assert new.get(workload.path)["counts"] == {"done": 100}
        assert new.do("undrain", "b", all=True)["changed"] == "1"
        assert "its store failed" not in old.log + new.log


async def test_commits_wait_for_the_disk_whatever_the_database_says(hasty_database):
    assert await setting(hasty_database, "synchronous_commit") == "on"


@needs_pgbouncer
async def test_through_pgbouncer_that_cannot_be_set_and_is_refused(hasty_database, tmp_path):
    with pgbouncer(hasty_database, tmp_path) as url, pytest.raises(StoreRefused, match="ALTER ROLE"):
        await setting(f"{url}?pgbouncer=true", "synchronous_commit")


@pytest.mark.parametrize("parameter", ["connect_timeout=3", "pgbouncer=maybe"])
async def test_a_parameter_that_cannot_work_is_named(postgres, parameter):
    with pytest.raises(StoreRefused, match=parameter.partition("=")[0]):
        await setting(f"{postgres.url}{'&' if '?' in postgres.url else '?'}{parameter}", "jit")


async def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    url = postgres.new_database()
    name = url.rpartition("/")[2].partition("?")[0]
    sql(postgres.url, f"DROP DATABASE {name}")
    sql(postgres.url, f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
    with pytest.raises(StoreRefused, match="LATIN1"):
        await setting(url, "jit")


async def test_an_old_sqlite_takes_only_999_parameters(tmp_path, monkeypatch, request):
    def connect_to_old(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_to_old)
    writer._most_sqlite_values.cache_clear()
    request.addfinalizer(writer._most_sqlite_values.cache_clear)
    database, hashes = open_database(f"sqlite:///{tmp_path}/db"), {f"it's %(x)s ? {n}" for n in range(1500)}
    try:
        await migrate(database)
        lease = Lease(database)
        assert await lease.take()
        async with writer.open_writer(database, lease.epoch) as commit:
            await commit(Rows(files={(1, hash, False): FileRow(1, hash, False, None) for hash in hashes}))
        assert await blobs_in_use(database, [*hashes, "other"]) == hashes
    finally:
        await database.dispose()
