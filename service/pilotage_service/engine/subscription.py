"""One subscriber's way through a stream: from memory, else from the store, else by a snapshot."""

import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from functools import partial
from itertools import takewhile
from typing import Any

from pilotage.protocol.acquire import BOOKMARK_SECONDS
from pilotage_service.core.nodes import acquire
from pilotage_service.core.scheduling import queue
from pilotage_service.core.state import State
from pilotage_service.engine.events import Frame, Push, RecentEvents
from pilotage_service.engine.leader import Leader
from pilotage_service.store.logs import read_events

_STORED_PAGE = 1000
_QUEUE_WINDOW = 1024

Frames = AsyncGenerator[list[Frame]]


async def follow_resources(leader: Leader, cursor: str | None, push: Push) -> Frames:
    seq = await _position(leader, cursor) if cursor else None
    stored = partial(_stored_after, leader)
    async with aclosing(
        _follow(leader, leader.outlets.resources, seq, acquire.snapshot, push, stored)
    ) as frames:
        async for some in frames:
            yield some


async def follow_queue(leader: Leader, name: str, cursor: str | None, push: Push) -> Frames:
    """Queue messages are not stored, so a cursor is good only while this leader remembers it."""
    state, outlets = leader.state, leader.outlets
    seq = (
        acquire.seq_of(cursor) if cursor and cursor.endswith(state.term) and name in outlets.queues else None
    )
    recent = outlets.queues.setdefault(
        name, RecentEvents(state.queues.seq, queue.cursor(state), _QUEUE_WINDOW)
    )
    state.queues.readers[name] += 1
    try:
        async with aclosing(
            _follow(leader, recent, seq, partial(queue.snapshot, scheduler=name), push)
        ) as frames:
            async for some in frames:
                yield some
    finally:
        state.queues.readers[name] -= 1
        if not state.queues.readers[name]:
            del state.queues.readers[name], outlets.queues[name]


async def _follow(
    leader: Leader,
    recent: RecentEvents,
    seq: int | None,
    snapshot_of: Callable[[State], Mapping[str, Any]],
    push: Push,
    stored_after: Callable[[int], Awaitable[list[Frame]]] | None = None,
) -> Frames:
    """Yields what there is to send, until the leader ends."""
    bookmark_due = 0.0
    try:
        while not leader.ended:
            frames = None
            recent.positions[push] = recent.seq if seq is None else seq
            if seq == recent.seq:
                if time.monotonic() < bookmark_due:
                    if seq != (seq := await recent.relay(push)):
                        bookmark_due = time.monotonic() + BOOKMARK_SECONDS
                    continue
                frames = [Frame.of({"type": "bookmark", "seq": seq, "cursor": recent.cursor})]
                await leader.committed()  # a bookmark says that this process still leads
            elif seq is not None and seq < recent.seq:
                frames = recent.after(seq) or (await stored_after(seq) if stored_after else None)
                seq += len(frames or ())
            if not frames:
                snapshot = await leader.call(snapshot_of)
                seq, frames = snapshot["seq"], [Frame.of(snapshot)]
            yield frames
            bookmark_due = time.monotonic() + BOOKMARK_SECONDS
    finally:
        recent.positions.pop(push, None)


async def _position(leader: Leader, cursor: str) -> int | None:
    """The cursor's `seq`, if it is of this history and within the window."""
    seq, recent = acquire.seq_of(cursor), leader.outlets.resources
    if seq is None or seq > recent.seq:
        return None
    if cursor == recent.cursor:
        return seq
    return (
        seq if [event.cursor for event in await read_events(leader.database, seq, seq)] == [cursor] else None
    )


async def _stored_after(leader: Leader, seq: int) -> list[Frame]:
    latest = leader.outlets.resources.seq
    if latest - seq > leader.settings.event_window:
        return []
    stored = await read_events(leader.database, seq + 1, min(seq + _STORED_PAGE, latest))
    if not stored or stored[0].seq != seq + 1:
        return []
    return list(filter(None, takewhile(bool, map(Frame.of_event, stored))))
