"""The node's copies of inputs, by hash. Each crosses to the node once, however many units want it."""

import asyncio
import errno
import io
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from pilotage.agent.folder import Folder
from pilotage.agent.slots import Ticket
from pilotage.protocol.files import File
from pilotage.protocol.limits import MAX_INLINE_FILE
from pilotage.protocol.problems import Forbidden, PilotageError
from pilotage.sdk.transfers import Progress, Transfers, copy_and_hash

_MEMORY_BYTES = 32 * 2**20
_LEAST_CHARGE = 1024  # so that the number of entries is bounded too
_LARGE_BYTES = 2**22
_AT_ONCE = 4  # small transfers, and as many large ones
_LINGER = 1.0  # a transfer that lost its units goes on this long: a returned unit often comes back
_FULL = (errno.ENOSPC, errno.EDQUOT)


class Stopped(Exception):
    """Ends the work of a thread, once nobody wants it."""


@dataclass(eq=False, slots=True)
class Entry:
    """`content` is the data of a small file, or the path of any other; None until it has arrived."""

    hash: str
    size: int
    shelf: "_Shelf"
    users: dict[Ticket, None] = field(default_factory=dict)
    content: bytes | Path | None = None
    left: float = 0.0  # when its last user did


class _Shelf:
    """Counts bytes. `unused` is what may be evicted, least recently used first."""

    def __init__(self, limit: int, evict: Callable[[Entry], None]) -> None:
        self.limit, self.used, self._evict = limit, 0, evict
        self.unused: OrderedDict[Entry, None] = OrderedDict()

    def make_room(self, size: int) -> bool:
        while self.unused and self.used + size > self.limit:
            self._evict(self.unused.popitem(last=False)[0])
        return self.used + size <= self.limit


class Cache:
    """What is in use is never evicted, even if that takes the cache past its limit.

    `on_settled` is told of an entry's arrival, or why it failed. `on_change` is told of each hash that
    comes (True) or goes.
    """

    def __init__(self, folder: Folder, limit: int, shared: str | None, transfers: Transfers) -> None:
        self.on_settled: Callable[[Entry, str | None], None] = lambda entry, problem: None
        self.on_change: Callable[[str, bool], None] = lambda hash, is_held: None
        self._folder, self._shared, self._transfers = folder, shared, transfers
        self._entries: dict[str, Entry] = {}
        self._memory, self._disk = _Shelf(min(limit, _MEMORY_BYTES), self._evict), _Shelf(limit, self._evict)
        self._small, self._large = ThreadPoolExecutor(_AT_ONCE), ThreadPoolExecutor(_AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_closed = False

    def hold(self, file: File, user: Ticket) -> Entry:
        """Starts the file's transfer, unless it is here or on its way."""
        if not (entry := self._entries.get(file["hash"])):
            size = max(file["size"], _LEAST_CHARGE)
            shelf = self._memory if size <= MAX_INLINE_FILE and self._memory.make_room(size) else self._disk
            shelf.make_room(size)
            shelf.used += size
            entry = self._entries[file["hash"]] = Entry(file["hash"], size, shelf)
            self._tasks.add(task := asyncio.create_task(self._bring(entry)))
            task.add_done_callback(self._tasks.remove)
        entry.users[user] = None
        entry.shelf.unused.pop(entry, None)
        return entry

    def release(self, entry: Entry, user: Ticket) -> None:
        del entry.users[user]
        entry.left = time.monotonic()
        self._shelve(entry)

    def discard(self, entry: Entry) -> None:
        """For one whose file has vanished, so that the next unit fetches it again."""
        entry.shelf.unused.pop(entry, None)
        if self._entries.get(entry.hash) is entry:
            self._evict(entry)

    def make_space(self, error: OSError) -> bool:
        """If the disk is full, evicts all that can go, and says whether another try may work."""
        if error.errno not in _FULL or not self._disk.unused:
            return False
        self._disk.make_room(self._disk.limit + 1)
        return True

    def close(self) -> None:
        self._is_closed = True
        for threads in (self._small, self._large):
            threads.shutdown(cancel_futures=True)

    def _shelve(self, entry: Entry) -> None:
        if not entry.users and entry.content is not None and self._entries.get(entry.hash) is entry:
            entry.shelf.unused[entry] = None
            entry.shelf.make_room(0)

    def _evict(self, entry: Entry) -> None:
        del self._entries[entry.hash]
        entry.shelf.used -= entry.size
        if isinstance(entry.content, Path):
            with suppress(OSError):
                entry.content.unlink()
        if entry.content is not None:
            self.on_change(entry.hash, False)

    async def _bring(self, entry: Entry) -> None:
        loop, problem = asyncio.get_running_loop(), None
        threads = self._large if entry.size > _LARGE_BYTES else self._small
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
            self._evict(entry)
        else:
            self.on_change(entry.hash, True)
            self._shelve(entry)
        self.on_settled(entry, problem)

    def _fetch(self, entry: Entry, user: Ticket) -> bytes | Path:
        def check(done: int) -> None:
            if self._is_closed or (not entry.users and time.monotonic() - entry.left > _LINGER):
                raise Stopped

        workload, unit, _ = user.run["key"]
        route = f"/v1/blobs/{entry.hash}?workload={workload}&unit={unit}"
        if entry.shelf is self._memory:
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
