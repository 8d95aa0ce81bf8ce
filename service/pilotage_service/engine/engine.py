"""Leads while it can, and stands by while it cannot."""

import asyncio
import gc
import logging
import secrets
import time
from collections.abc import Callable

from pilotage.protocol.problems import Unavailable
from pilotage_service.core.cycle import close_batch
from pilotage_service.core.restore import restore
from pilotage_service.core.state import State
from pilotage_service.engine.chores import chores
from pilotage_service.engine.leader import Leader
from pilotage_service.engine.standby import BlobCheck, OtherBlobs
from pilotage_service.settings import Settings
from pilotage_service.store.database import Deposed, StoreRefused, open_database
from pilotage_service.store.lease import Lease
from pilotage_service.store.loading import load
from pilotage_service.store.schema import NewerFormat, migrate
from pilotage_service.store.workloads import discard_unfinished
from pilotage_service.store.writer import open_writer

log = logging.getLogger("pilotage")

_RETRY_SECONDS = 0.25
_RELEASE_SECONDS = 2


class Engine:
    """`prepare` changes each freshly loaded state; `on_ready` is called once that is committed."""

    def __init__(
        self, settings: Settings, prepare: Callable[[State], None], on_ready: Callable[[], None]
    ) -> None:
        self._settings = settings
        self._prepare = prepare
        self._on_ready = on_ready
        self._database = open_database(settings.database_url)
        self._may_have_standby = self._database.dialect.name != "sqlite"
        self._lease = Lease(self._database)
        self._blob_check = BlobCheck(settings.blobs_url, self._lease)
        self._leader: Leader | None = None
        self._why_not = "starting"
        self.tried = asyncio.Event()  # set once it is known whether this process leads at first

    @property
    def leader(self) -> Leader:
        if self._leader is None:
            raise Unavailable(f"the service is not ready: {self._why_not}")
        return self._leader

    async def run(self) -> None:
        """Runs until canceled. Raises `StoreRefused` if this process can never lead."""
        try:
            while True:
                try:
                    if await self._lease.take():
                        await self._lead()
                    elif not self._may_have_standby or await self._blob_check.passes():
                        self._stand_by("another process leads", self._lease.holder)
                except (NewerFormat, OtherBlobs):
                    raise  # or it would keep the lease from a process that can lead
                except Deposed as error:
                    self._stand_by("it was deposed", error)
                except Exception as error:
                    if isinstance(error, StoreRefused) and not self.tried.is_set():
                        raise
                    self._stand_by("its store failed", getattr(error, "orig", error))
                    await self._database.dispose()
                await asyncio.sleep(_RETRY_SECONDS)
        finally:
            await self._close()

    async def _lead(self) -> None:
        tasks = [asyncio.create_task(self._lease.keep()), asyncio.create_task(self._serve())]
        noting = [asyncio.create_task(self._blob_check.leave_note())] if self._may_have_standby else []
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            # Memory may be ahead of the store, so it is dropped before anything else can run.
            if self._leader:
                self._leader.end()
            self._leader, self._why_not = None, "it has stopped leading"
            for task in tasks + noting:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self) -> None:
        if self.tried.is_set():
            gc.unfreeze()
            gc.collect()  # the last term's state
        await migrate(self._database)
        await discard_unfinished(self._database, self._lease.epoch)
        state = restore(await load(self._database), secrets.token_hex(6), time.time())
        self._prepare(state)
        gc.freeze()  # spares the collector all that is loaded
        async with open_writer(self._database, self._lease.epoch) as commit:
            await commit(close_batch(state).rows)
            self._leader = Leader(state, self._database, self._lease, self._settings)
            log.info("leading, with %d nodes", len(state.cluster.nodes))
            self._on_ready()
            self.tried.set()
            await self._leader.run(commit, chores(self._leader))

    def _stand_by(self, why: str, cause: object) -> None:
        if why != self._why_not:
            log.warning("not ready: %s (%s)", why, str(cause) or type(cause).__name__)
        self._why_not = why
        self.tried.set()

    async def _close(self) -> None:
        try:
            async with asyncio.timeout(_RELEASE_SECONDS):
                if self._lease.is_certain:
                    await self._lease.release()
        except Exception as error:
            log.warning("the lease was not released, and will expire: %r", error)
        await self._database.dispose()
