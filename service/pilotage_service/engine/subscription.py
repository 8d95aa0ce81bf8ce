"""One subscriber's way through `resource.acquire`: from memory, else the store, else a snapshot."""

import time
from collections.abc import AsyncGenerator
from itertools import takewhile

from pilotage.protocol.acquire import BOOKMARK_SECONDS
from pilotage_service.core import acquire
from pilotage_service.engine.events import Frame, Push
from pilotage_service.engine.leader import Leader
from pilotage_service.store.logs import read_events

_STORED_PAGE = 1000


async def follow(leader: Leader, cursor: str | None, push: Push) -> AsyncGenerator[list[Frame]]:
    """Yields what there is to send, until the leader ends."""
    events = leader.events
    await leader.committed()
    seq = await _position(leader, cursor) if cursor else None
    bookmark_due = 0.0
    while not leader.ended:
        if seq == events.seq:
            if time.monotonic() < bookmark_due:
                if seq != (seq := await events.relay(push)):
                    bookmark_due = time.monotonic() + BOOKMARK_SECONDS
                continue
            frames = [Frame.of({"type": "bookmark", "seq": seq, "cursor": events.cursor})]
            await leader.committed()  # a bookmark says that this process still leads
        elif seq is not None and (frames := events.after(seq) or await _stored_after(leader, seq)):
            seq += len(frames)
        else:
            snapshot = await leader.call(acquire.snapshot)
            seq, frames = snapshot["seq"], [Frame.of(snapshot)]
        yield frames
        bookmark_due = time.monotonic() + BOOKMARK_SECONDS


async def _position(leader: Leader, cursor: str) -> int | None:
    """The cursor's `seq`, if it is of this history and within the window."""
    seq = acquire.seq_of(cursor)
    if seq is None or seq > leader.events.seq:
        return None
    if cursor == leader.events.cursor:
        return seq
    return (
        seq if [event.cursor for event in await read_events(leader.database, seq, seq)] == [cursor] else None
    )


async def _stored_after(leader: Leader, seq: int) -> list[Frame]:
    latest = leader.events.seq
    if latest - seq > leader.settings.event_window:
        return []
    stored = await read_events(leader.database, seq + 1, min(seq + _STORED_PAGE, latest))
    if not stored or stored[0].seq != seq + 1:
        return []
    return list(filter(None, takewhile(bool, map(Frame.of_event, stored))))
