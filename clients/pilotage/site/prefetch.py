"""Fetches the inputs of early-bound units to the scratch folder, while their pilots wait in the queue."""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path

from pilotage.protocol.pilots import Duty, Wanted
from pilotage.protocol.problems import PilotageError
from pilotage.sdk.locator import Locator
from pilotage.sdk.transfers import Transfers

log = logging.getLogger("pilotage.site")

_ABANDONED_SECONDS = 3600.0  # after which a part that no longer grows is a dead process's


class _NoLongerWanted(Exception):
    pass


class Prefetcher:
    """A file that fails or finds no room is left to the agents, which fetch whatever is not here."""

    def __init__(self, locator: Locator, folder: Path | None, limit: int) -> None:
        self._transfers, self._folder, self._limit = Transfers(locator), folder, limit
        self._wanted: dict[str, tuple[int, Wanted]] = {}
        self._news = asyncio.Event()

    def want(self, duties: list[Duty]) -> None:
        wanted = {file["hash"]: (duty["pilot"]["id"], file) for duty in duties for file in duty["prefetch"]}
        if wanted != self._wanted:
            self._wanted = wanted
            self._news.set()

    async def run(self) -> None:
        try:
            while self._folder:
                await self._news.wait()
                self._news.clear()
                try:
                    await asyncio.to_thread(self._fetch_all, self._folder, self._wanted)
                except OSError as error:
                    log.warning("cannot prefetch to %s: %s", self._folder, error)
        finally:
            self._wanted = {}  # ends the thread
            self._transfers.close()

    def _fetch_all(self, folder: Path, wanted: dict[str, tuple[int, Wanted]]) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        held = _sizes_oldest_first(folder)
        spare = [name for name in reversed(held) if name not in wanted]
        used, evictable = sum(held.values()), sum(held[name] for name in spare)
        for hash, (pilot, file) in wanted.items():
            if hash in held or hash not in self._wanted or used - evictable + file["size"] > self._limit:
                continue
            while used + file["size"] > self._limit:
                (folder / (oldest := spare.pop())).unlink(missing_ok=True)
                used, evictable = used - held[oldest], evictable - held[oldest]
            if self._fetch(folder, pilot, file):
                used += file["size"]

    def _fetch(self, folder: Path, pilot: int, file: Wanted) -> bool:
        hash = file["hash"]

        def stop_if_unwanted(_done: int) -> None:
            if hash not in self._wanted:
                raise _NoLongerWanted

        route = f"/v1/blobs/{hash}?workload={file['workload']}&pilot={pilot}"
        try:
            self._transfers.download(route, hash, folder / hash, progress=stop_if_unwanted)
        except _NoLongerWanted:
            return False
        except PilotageError as error:
            log.warning("pilot %d: cannot prefetch %s: %s", pilot, hash, error)
            return False
        return True


def _sizes_oldest_first(folder: Path) -> dict[str, int]:
    found = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # sites may share a scratch folder
            status = path.stat()
            if path.suffix != ".part":
                found.append((status.st_mtime, path.name, status.st_size))
            elif time.time() - status.st_mtime > _ABANDONED_SECONDS:
                path.unlink()
    return {name: size for _, name, size in sorted(found)}
