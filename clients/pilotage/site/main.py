"""A site's life: it registers, and follows its duties. Stopping it leaves its pilots as they are."""

import asyncio
import logging
import time
from contextlib import aclosing

from pilotage.protocol.pilots import Duty
from pilotage.protocol.problems import Conflict, NotFound, PilotageError, Unavailable
from pilotage.sdk.client import AsyncClient
from pilotage.sdk.pauses import pauses
from pilotage.sdk.pilots import site_path
from pilotage.site.launchers.base import Launcher
from pilotage.site.polling import Poller
from pilotage.site.prefetch import Prefetcher
from pilotage.site.watch import Watch

log = logging.getLogger("pilotage.site")

_SUBMITS_AT_ONCE = 3
_TAKEOVER_SECONDS = 5.0  # for the service to notice that the site's last process has gone


class Site:
    def __init__(self, client: AsyncClient, name: str, launcher: Launcher) -> None:
        self._client, self._name, self._launcher = client, name, launcher
        self._watches: dict[str, Watch] = {}
        self._poller = Poller(launcher, lambda: [w.job for w in self._watches.values() if w.job.may_exist])
        self._prefetcher = Prefetcher(
            client.locator, launcher.shared_cache, launcher.config.cache_size * 2**20
        )
        self._submits = asyncio.Semaphore(_SUBMITS_AT_ONCE)
        self._was_connected = False

    async def run(self) -> None:
        """Goes on through restarts of the service. Raises what trying again cannot help."""
        try:
            async with asyncio.TaskGroup() as self._tasks:
                self._tasks.create_task(self._poller.run())
                self._tasks.create_task(self._prefetcher.run())
                await self._stay_connected()
        except* PilotageError as refusals:
            raise refusals.exceptions[0] from None

    async def _stay_connected(self) -> None:
        began, between, trouble = time.monotonic(), pauses(), None
        while True:
            try:
                await self._follow_duties()
            except (Conflict, NotFound, Unavailable) as error:
                is_patient = self._was_connected or time.monotonic() < began + _TAKEOVER_SECONDS
                if not (is_patient or isinstance(error, Unavailable)):
                    raise
                if trouble != (trouble := str(error)):
                    log.warning("%s; trying again", error)
            await asyncio.sleep(next(between))

    async def _follow_duties(self) -> None:
        launcher = self._launcher
        await self._client.register_site(self._name, launcher.config.description(launcher.kind))
        is_new = True
        async with aclosing(self._client.follow(f"{site_path(self._name)}/duties")) as messages:
            async for message in messages:
                if is_new:
                    log.info("connected as the site %s, with the %s launcher", self._name, launcher.kind)
                is_new, self._was_connected = False, True
                self._take(message["duties"])

    def _take(self, duties: list[Duty]) -> None:
        by_name = {duty["job_name"]: duty for duty in duties}
        for name in self._watches.keys() - by_name.keys():
            self._watches.pop(name).duty = None
        for name, duty in by_name.items():
            if name in self._watches:
                self._watches[name].duty = duty
            else:
                self._watches[name] = Watch(duty, self._client, self._launcher, self._poller, self._submits)
                self._tasks.create_task(self._watches[name].run())
        self._prefetcher.want(duties)
