"""Tells the service which state each attempt has reached, but not of a state that is over in a moment."""

import asyncio
import time
from collections.abc import Callable

from pilotage.agent.attempt import Attempt
from pilotage.agent.inputs import Inputs
from pilotage.agent.outbox import Outbox
from pilotage.agent.slots import SLOW_TRANSFER, Ticket
from pilotage.agent.uploads import Uploads
from pilotage.protocol.channel import Step

_WATCH_AFTER = 0.005


class Steps:
    """`staging` has when each transfer began: of a ticket's inputs, or of an attempt's outputs."""

    def __init__(self, outbox: Outbox, inputs: Inputs, uploads: Uploads, on_news: Callable[[], None]) -> None:
        self.staging: dict[Ticket | Attempt, float] = {}
        self._outbox, self._inputs, self._uploads, self._on_news = outbox, inputs, uploads, on_news
        self._loop = asyncio.get_running_loop()
        self._unwatched: dict[Attempt, None] = {}
        self._will_watch = False

    def note_start(self, attempt: Attempt) -> None:
        self._unwatched[attempt] = None
        if not self._will_watch:
            self._will_watch = True
            self._loop.call_later(_WATCH_AFTER, self._watch)

    def note_end(self, attempt: Attempt) -> None:
        self._unwatched.pop(attempt, None)

    def repeat(self, attempt: Attempt) -> None:
        """For a new connection."""
        self._say_running(attempt)
        if attempt.stores_files:
            self.staging[attempt] = 0

    def announce_slow_transfers(self, now: float) -> None:
        """The service then gives their cores to other units."""
        staging, self.staging = self.staging, {}
        for each, began in staging.items():
            if isinstance(each, Ticket):
                step: Step = {"key": each.run["key"], "state": "staging_in", "time": time.time()}
                is_under_way = each in self._inputs.under_way and not each.cores
            else:
                step = {"key": each.key, "state": "staging_out", "time": time.time()}
                is_under_way = each in self._uploads.under_way and not each.is_forgotten
            if is_under_way and now - began < SLOW_TRANSFER:
                self.staging[each] = began
            elif is_under_way:
                self._outbox.steps[step["key"]] = step

    def _watch(self) -> None:
        self._will_watch = False
        for attempt in self._unwatched:
            attempt.watch()
            if not attempt.is_forgotten:
                self._say_running(attempt)
        self._unwatched.clear()
        self._on_news()

    def _say_running(self, attempt: Attempt) -> None:
        self._outbox.steps[attempt.key] = {"key": attempt.key, "state": "running", "time": attempt.started}
