"""Reads the live rows at start-up. Nothing is replayed."""

from typing import Any, get_args, get_type_hints

from sqlalchemy import Select, select
from sqlalchemy.ext.asyncio import AsyncEngine

from pilotage_service.core.rows import Rows
from pilotage_service.store import tables

# The row type of each table, as `Rows` declares it.
ROW_TYPES: dict[str, Any] = {
    name: (get_args(get_args(hint)[1]) or get_args(hint)[1:])[0]
    for name, hint in get_type_hints(Rows).items()
}

_PARTLY_LOADED: dict[str, Select[Any]] = {
    "events": select(tables.events).order_by(tables.events.c.seq.desc()).limit(1),
    "history": select(tables.history).order_by(tables.history.c.id.desc()).limit(1),
}


async def load(database: AsyncEngine) -> Rows:
    rows = Rows()
    async with database.connect() as connection:
        for name, row_type in ROW_TYPES.items():
            table = tables.metadata.tables[name]
            found = map(row_type._make, await connection.execute(_PARTLY_LOADED.get(name, select(table))))
            width = len(table.primary_key)
            getattr(rows, name).update((row[0] if width == 1 else row[:width], row) for row in found)
    return rows
