"""Stream messages as bytes, and the latest of them kept in memory for all subscribers to share."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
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


# Sends frames to a subscriber at once if it can take them, and says whether it could.
Push = Callable[[list[Frame]], bool]


class RecentEvents:
    """The last committed deltas since the last snapshot. A subscriber holds only its position."""

    def __init__(self, seq: int, cursor: str, window: int) -> None:
        self.seq = seq
        self.cursor = cursor
        self.positions: dict[Push, int] = {}  # of each subscriber, when it last had to wait
        self._frames: deque[Frame] = deque()
        self._bytes = 0
        self._most = min(window, _MOST_EVENTS)
        self._relays: dict[Push, asyncio.Future[int]] = {}

    def publish(self, seq: int, cursor: str, frames: list[Frame | None]) -> None:
        """Frames up to `seq`. `None` stands for a step that is sent as a snapshot."""
        deltas = list(filter(None, frames))
        for push in [push for push in self._relays if len(deltas) < len(frames) or not push(deltas)]:
            self._release(push)
        self.seq, self.cursor = seq, cursor
        for frame in frames:
            if frame:
                self._frames.append(frame)
                self._bytes += len(frame.json)
            while self._frames and (not frame or len(self._frames) > self._most or self._bytes > _MOST_BYTES):
                self._bytes -= len(self._frames.popleft().json)

    def after(self, seq: int) -> list[Frame] | None:
        """None if memory does not reach back that far."""
        missed = self.seq - seq
        return list(islice(reversed(self._frames), missed))[::-1] if missed <= len(self._frames) else None

    async def relay(self, push: Push) -> int:
        """For a subscriber that is up to date: push deltas for a while, and return how far it got.

        Waking each subscriber's task for each delta would cost as much as writing to its socket.
        """
        position: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._relays[push] = position
        try:
            return await position
        finally:
            self._relays.pop(push, None)

    def lags(self) -> list[int]:
        return [0 if push in self._relays else self.seq - seq for push, seq in self.positions.items()]

    def wake(self) -> None:
        for push in list(self._relays):
            self._release(push)

    def _release(self, push: Push) -> None:
        if not (position := self._relays.pop(push)).done():
            position.set_result(self.seq)
