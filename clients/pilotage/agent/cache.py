"""The node's copies of inputs, by hash. Each crosses to the node once, however many units want it."""

import asyncio
import errno
import io
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from pilotage.agent.folder import Folder
from pilotage.agent.holdings import Entry, Holdings
from pilotage.agent.slots import Ticket
from pilotage.protocol.files import File, file_id
from pilotage.protocol.limits import MAX_CACHED_FILES
from pilotage.protocol.problems import Forbidden, PilotageError
from pilotage.sdk.transfers import Progress, Transfers, copy_and_hash

_LARGE_BYTES = 2**22
_AT_ONCE = 4  # small transfers, and as many large ones
_BUNDLE_FILES = 80  # their hashes must fit a URL
_LINGER = 1.0  # a transfer that lost its units goes on this long: a returned unit often comes back
_FULL = (errno.ENOSPC, errno.EDQUOT)


class Stopped(Exception):
    """Ends the work of a thread, once nobody wants it."""


class Cache:
    """`on_settled` is told of an entry's arrival, or why it failed.

    `on_change` is told the id of each file whose transfer begins (True), or that goes.
    """

    def __init__(self, folder: Folder, limit: int, shared: str | None, transfers: Transfers) -> None:
        self.on_settled: Callable[[Entry, str | None], None] = lambda entry, problem: None
        self.on_change: Callable[[str, bool], None] = lambda id, is_held: None
        self._folder, self._shared, self._transfers = folder, shared, transfers
        self._holdings = Holdings(limit, self._follow)
        self._small, self._large = ThreadPoolExecutor(_AT_ONCE), ThreadPoolExecutor(_AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()
        self._unasked: dict[int, dict[str, int]] = {}  # by workload and hash, a unit that needs the file
        self._bundles: dict[str, asyncio.Future[dict[str, bytes]]] = {}  # by the hashes in them
        self._is_closed = False

    def ids(self) -> list[str]:
        return list(map(file_id, islice(self._holdings.entries, MAX_CACHED_FILES)))

    def hold(self, files: list[File], user: Ticket) -> dict[str, Entry]:
        """Starts the transfer of each, unless it is here or on its way."""
        absent = {file["hash"] for file in files if file["hash"] not in self._holdings.entries}
        entries = self._holdings.hold(files, user)
        if not self._shared:
            workload, unit, _ = user.run["key"]
            for hash in absent:
                if entries[hash].shelf is self._holdings.memory:
                    self._unasked.setdefault(workload, {})[hash] = unit
        return entries

    def release(self, entry: Entry, user: Ticket) -> None:
        entry.left = time.monotonic()
        self._holdings.release(entry, user)

    def discard(self, entry: Entry) -> None:
        """For one whose file has vanished, so that the next unit fetches it again."""
        self._holdings.evict(entry)

    def make_space(self, error: OSError) -> bool:
        """If the disk is full, evicts all that can go, and says whether another try may work."""
        disk = self._holdings.disk
        if error.errno not in _FULL or not disk.unused:
            return False
        disk.make_room(disk.limit + 1)
        return True

    def close(self) -> None:
        self._is_closed = True
        for threads in (self._small, self._large):
            threads.shutdown(cancel_futures=True)

    def _follow(self, entry: Entry, is_held: bool) -> None:
        if is_held:
            self._tasks.add(task := asyncio.create_task(self._bring(entry)))
            task.add_done_callback(self._tasks.remove)
        elif isinstance(entry.content, Path):
            with suppress(OSError):
                entry.content.unlink()
        self.on_change(file_id(entry.hash), is_held)

    async def _bring(self, entry: Entry) -> None:
        loop, problem = asyncio.get_running_loop(), None
        threads = self._large if entry.size > _LARGE_BYTES else self._small
        if not self._is_closed:
            self._ask_for_bundles()
        if bundle := self._bundles.pop(entry.hash, None):
            entry.content = (await bundle).get(entry.hash)
        while entry.users and entry.content is None and not problem and not self._is_closed:
            user = next(iter(entry.users))
            try:
                entry.content = await loop.run_in_executor(threads, self._fetch, entry, user)
            except Stopped:
                pass
            except PilotageError as error:
                if user in entry.users or not isinstance(error, Forbidden):  # else ask as another unit
                    problem = str(error)
            except OSError as error:
                if not self.make_space(error):
                    problem = f"cannot write in {self._folder.cache}: {error.strerror}"
        if entry.content is None:
            self._holdings.evict(entry)
        else:
            self._holdings.shelve(entry)
        self.on_settled(entry, problem)

    def _ask_for_bundles(self) -> None:
        """Transfers begin once a whole message of orders is taken in, so its units share requests."""
        loop = asyncio.get_running_loop()
        while self._unasked:
            workload, wanted = self._unasked.popitem()
            pairs = iter(wanted.items())
            while some := dict(islice(pairs, _BUNDLE_FILES)):
                bundle = loop.run_in_executor(self._small, self._fetch_bundle, workload, some)
                self._bundles |= dict.fromkeys(some, bundle)

    def _fetch_bundle(self, workload: int, wanted: dict[str, int]) -> dict[str, bytes]:
        """What it does not bring is asked for alone, which finds out why."""

        def check(done: int) -> None:
            if self._is_closed:
                raise Stopped

        pairs = "".join(f"&unit={unit}&hash={hash}" for hash, unit in wanted.items())
        with suppress(PilotageError, Stopped):
            return self._transfers.read_small(f"/v1/blobs?workload={workload}{pairs}", check)
        return {}

    def _fetch(self, entry: Entry, user: Ticket) -> bytes | Path:
        def check(done: int) -> None:
            if self._is_closed or (not entry.users and time.monotonic() - entry.left > _LINGER):
                raise Stopped

        workload, unit, _ = user.run["key"]
        route = f"/v1/blobs/{entry.hash}?workload={workload}&unit={unit}"
        if entry.shelf is self._holdings.memory:
            memory = io.BytesIO()
            if self._copy_shared(entry, memory, check):
                return memory.getvalue()
            return self._transfers.read(route, entry.hash, progress=check)
        path = self._folder.make_cache() / entry.hash
        try:
            with path.open("wb") as file:
                was_shared = self._copy_shared(entry, file, check)
            if not was_shared:
                self._transfers.download(route, entry.hash, path, progress=check)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        return path

    def _copy_shared(self, entry: Entry, target: BinaryIO, check: Progress) -> bool:
        """Whether the site had fetched the file, and it is sound."""
        if self._shared:
            with suppress(OSError), Path(self._shared, entry.hash).open("rb", buffering=0) as source:
                return copy_and_hash(source, target, entry.size, check)[0] == entry.hash
        return False
