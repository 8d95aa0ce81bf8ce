"""Makes sure that a standby has the leader's blob store, by a note that the leader leaves there.

Equal URLs would prove nothing: one path may be two disks, and two paths one.
"""

import asyncio
import logging

from pilotage_service.store.blobs import Blobs
from pilotage_service.store.database import StoreRefused
from pilotage_service.store.lease import Lease

log = logging.getLogger("pilotage")

_BEATS_OF_GRACE = 3  # a new leader may still be writing its note


class OtherBlobs(StoreRefused):
    """A standby that took over would find none of the users' files."""


class BlobCheck:
    def __init__(self, url: str, lease: Lease) -> None:
        self._blobs, self._lease = Blobs(url), lease
        self._has_passed = False

    async def leave_note(self) -> None:
        """Failing does not stop the leader, since most work needs no blob store."""
        self._has_passed, level = True, logging.WARNING
        while True:
            try:
                if await self._blobs.read_note() is None and self._lease.epoch > 1:
                    log.warning("no leader has used this blob store before, so any earlier files are missing")
                return await self._blobs.write_note(self._expected)
            except Exception as error:
                log.log(level, "cannot write to the blob store, so no standby can start: %s", error)
            level = logging.DEBUG
            await asyncio.sleep(1)

    async def passes(self) -> bool:
        """False while it is too early to say."""
        trouble = "its blob store is not the leader's"
        try:
            self._has_passed = self._has_passed or await self._blobs.read_note() == self._expected
        except Exception as error:  # each of fsspec's back ends has errors of its own
            trouble = f"its blob store fails ({error})"
        if not self._has_passed and self._lease.beats_watched >= _BEATS_OF_GRACE:
            raise OtherBlobs(f"another process leads, and this one cannot stand by: {trouble}; see --blobs")
        return self._has_passed

    @property
    def _expected(self) -> str:
        return f"{self._lease.holder} in epoch {self._lease.holders_epoch}"
