"""Reads and trims the two tables that only grow: the stream's resume window, and the history."""

from sqlalchemy import delete, or_, select
from sqlalchemy.ext.asyncio import AsyncEngine

from pilotage.protocol import hostlist
from pilotage.protocol.nodes import HistoryEntry, HistoryPage
from pilotage_service.core.rows import EventRow
from pilotage_service.store.database import change, fetch
from pilotage_service.store.tables import events, history

_SCAN_ROWS = 1000


async def read_events(database: AsyncEngine, first: int, last: int) -> list[EventRow]:
    query = select(events).where(events.c.seq.between(first, last)).order_by("seq")
    return [EventRow(*row) for row in await fetch(database, query)]


async def read_history(
    database: AsyncEngine, hosts: list[str] | None, before: int | None, limit: int
) -> HistoryPage:
    query = select(history).order_by(history.c.id.desc()).limit(max(limit + 1, _SCAN_ROWS if hosts else 0))
    if hosts and len(hosts) <= _SCAN_ROWS:
        several = or_(history.c.hosts.contains(","), history.c.hosts.contains("["))
        query = query.where(history.c.hosts.in_(hosts) | several)
    wanted = set(hosts or ())
    entries: list[HistoryEntry] = []
    while len(entries) <= limit:
        rows = await fetch(database, query.where(history.c.id < (before or 2**62)))
        if not rows:
            return {"history": entries, "next": None}
        before = rows[-1].id
        entries += (
            row._asdict()
            for row in rows
            if not wanted or not wanted.isdisjoint(hostlist.expand(row.hosts, most=2**32))
        )
    return {"history": entries[:limit], "next": entries[limit - 1]["id"]}


async def trim(database: AsyncEngine, first_seq: int, first_history_id: int) -> None:
    await change(database, delete(events).where(events.c.seq < first_seq))
    await change(database, delete(history).where(history.c.id < first_history_id))
