"""Tells one subscriber how the overview changes, at a cost that does not grow with the rate of commits."""

import asyncio
import time
from collections.abc import AsyncGenerator
from typing import Any

from pydantic_core import to_json

from pilotage.protocol.acquire import BOOKMARK_SECONDS
from pilotage_service.core import overview
from pilotage_service.core.state import State
from pilotage_service.engine.events import Frame, Push
from pilotage_service.engine.leader import Leader

_URGENT_PAUSE, _WHOLE_PAUSE = 0.03, 1.0
_MOST_SHARE = 0.02  # of the service's time, for looks at the whole


class _Differ:
    def __init__(self) -> None:
        self._told: dict[str, Any] = {}
        self._whole_due = self._message_due = 0.0

    def next_frame(self, state: State) -> Frame | None:
        start, spent = time.monotonic(), time.thread_time()
        is_whole = start >= self._whole_due
        seen = overview.whole(state) if is_whole else overview.urgent(state)
        news = {key: value for key, value in seen.items() if value != self._told.get(key)}
        frame = None
        if news or start >= self._message_due:
            kind = "delta" if self._told else "snapshot"
            message = {"type": kind, "cursor": state.term, "now": state.now, **news}
            frame = Frame(kind, state.term, to_json(message, fallback=str))
            self._message_due = start + BOOKMARK_SECONDS
        self._told |= seen
        if is_whole:
            self._whole_due = start + max(_WHOLE_PAUSE, (time.thread_time() - spent) / _MOST_SHARE)
        return frame


async def follow_overview(leader: Leader, _push: Push) -> AsyncGenerator[list[Frame]]:
    differ = _Differ()
    while True:
        changed = leader.outlets.signal(None)
        if frame := leader.apply(differ.next_frame):
            await leader.committed()
            yield [frame]
        await asyncio.sleep(_URGENT_PAUSE)
        await changed.wait()
