"""One status query for all of a site's jobs."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from pilotage.site.job import Job
from pilotage.site.launchers.base import CommandFailed, Launcher, Sighting

log = logging.getLogger("pilotage.site")

_SHORTEST_PAUSE = 0.5


class Listing(NamedTuple):
    """`asked` is when its query began, and `trouble` why it failed."""

    asked: float
    sightings: dict[str, Sighting]
    trouble: str | None = None


class Poller:
    def __init__(self, launcher: Launcher, jobs: Callable[[], list[Job]]) -> None:
        self._launcher, self._jobs = launcher, jobs
        self._wanted = asyncio.Event()
        self.listing = Listing(float("-inf"), {})

    def hurry(self) -> None:
        self._wanted.set()

    async def run(self) -> None:
        while True:
            self._wanted.clear()
            if jobs := self._jobs():
                self.listing = await self._ask(jobs)
                await asyncio.sleep(min(_SHORTEST_PAUSE, self._launcher.poll_interval))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), self._launcher.poll_interval)

    async def _ask(self, jobs: list[Job]) -> Listing:
        asked = time.monotonic()
        try:
            return Listing(asked, await asyncio.to_thread(self._launcher.query, jobs))
        except (CommandFailed, OSError) as error:
            said = error.stderr.strip().rpartition("\n")[2] if isinstance(error, CommandFailed) else ""
            trouble = f"{error}: {said}" if said else str(error)
            if trouble != self.listing.trouble:
                log.warning("the status of the jobs is unknown: %r", trouble)
            return Listing(asked, {}, trouble)
