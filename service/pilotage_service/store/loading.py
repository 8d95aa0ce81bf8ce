"""Reads the live rows at start-up. Nothing is replayed."""

from typing import Any, get_args, get_type_hints

from sqlalchemy import Select, select
from sqlalchemy.ext.asyncio import AsyncEngine

from pilotage_service.core.rows import Rows
from pilotage_service.store import tables
from pilotage_service.store.database import fetch

# The row type of each table, as `Rows` declares it.
ROW_TYPES: dict[str, Any] = {
    name: (get_args(get_args(hint)[1]) or get_args(hint)[1:])[0]
    for name, hint in get_type_hints(Rows).items()
}

_LIVE: dict[str, Select[Any] | None] = {
    "events": select(tables.events).order_by(tables.events.c.seq.desc()).limit(1),
    "history": select(tables.history).order_by(tables.history.c.id.desc()).limit(1),
    "workloads": select(tables.workloads).where(tables.workloads.c.state == "active").order_by("id"),
    "descriptions": None,
    "units": None,
    "attempts": None,
    "files": None,
    "pilots": select(tables.pilots).filter_by(released=False).order_by("id"),
}
_WORKLOADS_A_QUERY = 500
_UNITS_A_QUERY = 10_000


async def load(database: AsyncEngine) -> Rows:
    rows = Rows()
    for name, table in tables.metadata.tables.items():
        if (query := _LIVE.get(name, select(table))) is not None:
            await _read(database, rows, name, query)
    await load_units(database, rows)
    return rows


async def load_units(database: AsyncEngine, rows: Rows) -> None:
    """Adds what `restore_workloads` needs for `rows.workloads`."""
    descriptions, units = tables.descriptions, tables.units
    small = [id for id, row in rows.workloads.items() if row.size <= _UNITS_A_QUERY]
    for start in range(0, len(small), _WORKLOADS_A_QUERY):
        ids = small[start : start + _WORKLOADS_A_QUERY]
        await _read(
            database, rows, "descriptions", select(descriptions).where(descriptions.c.workload.in_(ids))
        )
        await _read(database, rows, "units", select(units).where(units.c.workload.in_(ids)))
    for id in rows.workloads.keys() - set(small):
        await _read(database, rows, "descriptions", select(descriptions).where(descriptions.c.workload == id))
        for first in range(0, rows.workloads[id].size, _UNITS_A_QUERY):
            numbers = units.c.number.between(first, first + _UNITS_A_QUERY - 1)
            await _read(database, rows, "units", select(units).where(units.c.workload == id, numbers))


async def _read(database: AsyncEngine, rows: Rows, name: str, query: Select[Any]) -> None:
    found = map(ROW_TYPES[name]._make, await fetch(database, query))
    width = len(tables.metadata.tables[name].primary_key)
    getattr(rows, name).update((row[0] if width == 1 else row[:width], row) for row in found)
