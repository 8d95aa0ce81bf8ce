"""Does the I/O for the built-in scheduler when it runs as a client."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import aclosing, suppress

from pilotage.protocol.problems import PilotageError
from pilotage.protocol.text import counted, quoted
from pilotage.scheduler import Scheduler
from pilotage.sdk.client import AsyncClient

_TICK_SECONDS = 0.5

log = logging.getLogger("pilotage.scheduler")


class SchedulerLoop:
    def __init__(self, client: AsyncClient, name: str, ranks: Mapping[str, str] | None = None) -> None:
        self._client, self._name, self._ranks = client, name, ranks
        self._scheduler = Scheduler(self._ranks)
        self._news = asyncio.Event()
        self._snapshots = 0

    async def run(self) -> None:
        """Goes on through restarts of the service. Raises what trying again cannot help."""
        while True:
            tasks = asyncio.create_task(self._read()), asyncio.create_task(self._propose())
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            except PilotageError as error:
                if error.status < 500:
                    raise
                log.warning("%s; starting from a new snapshot", error)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            self._scheduler = Scheduler(self._ranks)  # the old one counts placements that may have failed

    async def _read(self) -> None:
        async with aclosing(self._client.queue(self._name)) as messages:
            async for message in messages:
                self._scheduler.feed(message)
                self._news.set()
                if message["type"] == "snapshot":
                    self._snapshots += 1
                    nodes = counted(len(self._scheduler.view.nodes), "node")
                    log.info("scheduling as %s, with %s up", quoted(self._name), nodes)

    async def _propose(self) -> None:
        while True:
            if placements := self._scheduler.propose(time.time()):
                snapshots = self._snapshots
                verdicts = await self._client.place(placements)
                # After a restart of the service, a snapshot comes and `seq` starts afresh.
                while self._scheduler.view.seq < verdicts["seq"] and self._snapshots == snapshots:
                    await self._next_news()
            elif self._scheduler.is_behind:
                await asyncio.sleep(0)
            else:
                await self._next_news()

    async def _next_news(self) -> None:
        self._news.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(_TICK_SECONDS):
                await self._news.wait()
