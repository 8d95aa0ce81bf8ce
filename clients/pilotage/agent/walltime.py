"""How long a pilot's agent may go on. Times are those of `time.monotonic`."""

import asyncio
import math
import time
from collections.abc import Callable

from pilotage.protocol.channel import Welcome


class Walltime:
    """Outside a pilot it never closes. `on_close` is given the grace for units: half of the margin."""

    def __init__(self, on_close: Callable[[float], None]) -> None:
        self.closes = self.ends = math.inf
        self.is_closed = False
        self._on_close = on_close
        self._timer: asyncio.TimerHandle | None = None

    def set(self, welcome: Welcome) -> None:
        if (closes_in := welcome["closes_in"]) is not None and not self.is_closed:
            self.closes = time.monotonic() + closes_in
            self.ends = self.closes + welcome["margin"]
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(max(0, closes_in), self._close)

    def has_room_for(self, runtime: float) -> bool:
        return time.monotonic() + runtime < self.closes

    def _close(self) -> None:
        self.is_closed = True
        self._on_close((self.ends - time.monotonic()) / 2)
