"""Virtual time, and the links on which bytes spend it."""

import math
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._serials = count()

    def at(self, time: float, event: Callable[[], None]) -> None:
        heappush(self._events, (time, next(self._serials), event))

    @property
    def next_time(self) -> float:
        return self._events[0][0] if self._events else math.inf

    def go_to(self, time: float) -> None:
        """`time` is no later than `next_time`."""
        self.now = time
        while self._events and self._events[0][0] <= time:
            heappop(self._events)[2]()


class Link:
    """One direction. It carries one file after another, and so does the link `beyond` it."""

    def __init__(self, bandwidth: float, beyond: "Link | None" = None) -> None:
        self.carried = 0
        self._bandwidth, self._beyond, self._free_at = bandwidth, beyond, 0.0

    def carry(self, size: int, now: float) -> float:
        """When the last byte is through."""
        self.carried += size
        self._free_at = max(self._free_at, now) + size / self._bandwidth
        if self._beyond:
            self._free_at = max(self._free_at, self._beyond.carry(size, now))
        return self._free_at
