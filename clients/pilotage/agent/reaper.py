"""Tells each attempt when its command has exited."""

import asyncio
import os
import signal

from pilotage.agent.attempt import Attempt


class Reaper:
    """It takes over SIGCHLD, and reaps every child of this process. `children` is by process id."""

    def __init__(self) -> None:
        self.children: dict[int, Attempt] = {}
        self._loop = asyncio.get_running_loop()
        self._will_reap = False
        signal.signal(signal.SIGCHLD, self._on_sigchld)  # uvloop's add_signal_handler refuses this one

    def _on_sigchld(self, *_: object) -> None:
        if not self._will_reap and not self._loop.is_closed():
            self._will_reap = True
            self._loop.call_soon_threadsafe(self._reap)

    def _reap(self) -> None:
        """Collects the exits first: each starts another unit, so short ones could keep one loop going."""
        self._will_reap = False
        exits = []
        try:
            while (found := os.waitpid(-1, os.WNOHANG))[0]:
                exits.append(found)
        except ChildProcessError:
            pass
        for pid, status in exits:
            if attempt := self.children.pop(pid, None):
                attempt.on_exit(status)
