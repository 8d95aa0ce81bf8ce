"""Reads pilots, including those that have left memory."""

from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.ext.asyncio import AsyncEngine

from pilotage_service.core.rows import PilotRow
from pilotage_service.store.database import change, fetch
from pilotage_service.store.tables import pilots


async def read_pilots(database: AsyncEngine, before: int | None, limit: int, **equal: Any) -> list[PilotRow]:
    query = select(pilots).where(pilots.c.id < (before or 2**62)).filter_by(**equal)
    return [PilotRow(*row) for row in await fetch(database, query.order_by(pilots.c.id.desc()).limit(limit))]


async def forget_pilots(database: AsyncEngine, ended_before: float) -> None:
    await change(database, delete(pilots).where(pilots.c.released, pilots.c.ended < ended_before))
