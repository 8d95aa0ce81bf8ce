"""Stream messages as bytes, and the latest of them kept in memory for all subscribers to share."""

import asyncio
from collections import deque
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, Self

from pydantic_core import to_json

from pilotage_service.core.rows import EventRow

_MOST_EVENTS = 4096
_MOST_BYTES = 16 * 2**20


class Frame:
    """One message, encoded at most once in each of the two formats."""

    def __init__(self, kind: str, cursor: str, json: bytes) -> None:
        self.kind = kind
        self.cursor = cursor
        self.json = json

    @classmethod
    def of(cls, message: Mapping[str, Any]) -> Self:
        return cls(message["type"], message["cursor"], to_json(message))

    @classmethod
    def of_event(cls, event: EventRow) -> Self | None:
        return cls("delta", event.cursor, event.delta.encode()) if event.delta else None

    @cached_property
    def ndjson(self) -> bytes:
        return self.json + b"\n"

    @cached_property
    def sse(self) -> bytes:
        return b"event: %b\nid: %b\ndata: %b\n\n" % (self.kind.encode(), self.cursor.encode(), self.json)


class RecentEvents:
    """The last committed deltas since the last snapshot. A subscriber holds only its position."""

    def __init__(self, seq: int, cursor: str, window: int) -> None:
        self.seq = seq
        self.cursor = cursor
        self._frames: deque[Frame] = deque()
        self._bytes = 0
        self._most = min(window, _MOST_EVENTS)
        self._news = asyncio.Event()

    def publish(self, events: Iterable[EventRow]) -> None:
        for event in events:
            self.seq, self.cursor = event.seq, event.cursor
            if frame := Frame.of_event(event):
                self._frames.append(frame)
                self._bytes += len(frame.json)
            while self._frames and (not frame or len(self._frames) > self._most or self._bytes > _MOST_BYTES):
                self._bytes -= len(self._frames.popleft().json)
            self.wake()

    def after(self, seq: int) -> list[Frame] | None:
        """None if memory does not reach back that far."""
        missed = self.seq - seq
        return list(islice(reversed(self._frames), missed))[::-1] if missed <= len(self._frames) else None

    async def news(self) -> None:
        await self._news.wait()

    def wake(self) -> None:
        self._news.set()
        self._news.clear()
