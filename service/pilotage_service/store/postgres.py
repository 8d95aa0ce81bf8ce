"""Connects to Postgres, directly or through PgBouncer, and makes sure of what the service relies on."""

from typing import Any
from urllib.parse import parse_qsl, urlencode

import asyncpg

from pilotage_service.store.database import StoreRefused

_CONNECT_SECONDS = 4

_SESSION = {
    # Every query goes by a key, and a plan made while a table was empty must not scan it once it is full.
    "enable_seqscan": "off",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
    # A commit that waited for a takeover must then see the new epoch.
    "default_transaction_isolation": "read committed",
    # The writer's connection is idle for as long as nothing changes.
    "idle_session_timeout": "0",
    "tcp_keepalives_idle": "60",
}
_SET_UP = """
    SELECT set_config(name, wanted, false)
    FROM unnest($1::text[], $2::text[]) AS session (name, wanted)
    WHERE current_setting(name, true) IS NOT NULL
"""


async def connect(url: str) -> Any:
    """asyncpg reads the URL itself, so that libpq's parameters (sslmode, host) work. `pgbouncer` is ours."""
    address, _, query = url.partition("?")
    parameters = dict(parse_qsl(query))
    if (pgbouncer := parameters.pop("pgbouncer", "false")) not in ("true", "false"):
        raise StoreRefused("in the database URL, pgbouncer must be true or false")
    is_pooled = pgbouncer == "true"
    try:
        connection = await asyncpg.connect(
            f"{address}?{urlencode(parameters)}",
            timeout=_CONNECT_SECONDS,
            statement_cache_size=0 if is_pooled else 100,  # a named statement is on one session only
        )
    except (
        asyncpg.InvalidAuthorizationSpecificationError,
        asyncpg.InvalidCatalogNameError,
        asyncpg.UndefinedObjectError,  # asyncpg sends a parameter that it does not know as a setting
        ValueError,
    ) as error:
        raise StoreRefused(f"Postgres refused: {error}") from None
    try:
        await _set_up(connection, is_pooled)
    except BaseException:
        connection.terminate()
        raise
    return connection


async def _set_up(connection: Any, is_pooled: bool) -> None:
    if (encoding := connection.get_settings().server_encoding) not in ("UTF8", "SQL_ASCII"):
        raise StoreRefused(f"the database's encoding is {encoding}, which cannot hold all text; use UTF8")
    # A server that does not wait for its disk would lose what was acknowledged.
    is_hasty = await connection.fetchval("SELECT current_setting('synchronous_commit') = 'off'")
    if not is_pooled:
        settings = _SESSION | ({"synchronous_commit": "on"} if is_hasty else {})
        await connection.execute(_SET_UP, list(settings), list(settings.values()))
    elif is_hasty:  # a setting would stay behind on one of the pool's sessions
        raise StoreRefused("synchronous_commit is off; run ALTER ROLE … SET synchronous_commit = on")
