"""Ends process trees: SIGTERM, and SIGKILL for what is left after a grace period."""

import asyncio
import time
from collections.abc import Callable, Container
from signal import SIGCONT, SIGKILL, SIGTERM

from pilotage.agent import trees

GRACE = 5.0
_LOOK_EVERY = 0.02
_SWEEP_DELAY = 0.5


class Killer:
    """One look at the machine's processes serves all trees. It also finds *strays*: those of attempts
    that have ended, and so are not in `running`. `on_idle` is called when nothing is left to do.
    """

    def __init__(self, marks: range, running: Container[int], on_idle: Callable[[], None]) -> None:
        self._marks, self._running, self._on_idle = marks, running, on_idle
        self.grace = GRACE
        self._loop = asyncio.get_running_loop()
        self._trees: dict[int, trees.Tree] = {}
        self._warned: dict[int, float] = {}  # when each got its SIGTERM
        self._callbacks: dict[int, Callable[[], None]] = {}
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_idle(self) -> bool:
        return self._timer is None

    def kill(self, mark: int, group: int, when_gone: Callable[[], None]) -> None:
        self._trees[mark] = trees.Tree(group)
        self._callbacks[mark] = when_gone
        self._look_in(0)

    def sweep_soon(self) -> None:
        """Looking after each attempt would cost more than a short unit does."""
        if self._timer is None:
            self._look_in(_SWEEP_DELAY)

    def hurry(self) -> None:
        if self._timer and not self._trees:
            self._look_in(0)

    def _look_in(self, delay: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(delay, self._look)

    def _look(self) -> None:
        now = time.monotonic()
        trees.refresh(self._trees, self._marks, spared=self._running)
        for mark, tree in list(self._trees.items()):
            if tree.is_gone:
                del self._trees[mark]
                self._warned.pop(mark, None)
                if when_gone := self._callbacks.pop(mark, None):
                    when_gone()
            elif mark not in self._warned:
                self._warned[mark] = now
                tree.send(SIGTERM, SIGCONT)
            elif now >= self._warned[mark] + self.grace:
                tree.send(SIGKILL)
        if self._trees:
            self._look_in(max(_LOOK_EVERY, 5 * (time.monotonic() - now)))
        else:
            self._timer = None
            self._on_idle()
