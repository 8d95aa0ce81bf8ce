"""Decides which files a node's cache holds, and which go first. No I/O, and no clock."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pilotage.agent.slots import Ticket
from pilotage.protocol.files import File
from pilotage.protocol.limits import MAX_INLINE_FILE

_MEMORY_BYTES = 32 * 2**20
_LEAST_CHARGE = 1024  # so that the number of entries is bounded too


@dataclass(eq=False, slots=True)
class Entry:
    """`content` is the data of a small file, or the path of any other; None until it has arrived."""

    hash: str
    size: int
    shelf: "Shelf"
    users: dict[Ticket, None] = field(default_factory=dict)
    content: bytes | Path | None = None
    left: float = 0.0  # when its last user did


class Shelf:
    """Counts bytes. `unused` is what may be evicted, least recently used first."""

    def __init__(self, limit: int, evict: Callable[[Entry], None]) -> None:
        self.limit, self.used, self._evict = limit, 0, evict
        self.unused: OrderedDict[Entry, None] = OrderedDict()

    def make_room(self, size: int) -> bool:
        while self.unused and self.used + size > self.limit:
            self._evict(next(iter(self.unused)))
        return self.used + size <= self.limit


class Holdings:
    """What is in use is never evicted, even if that takes the cache past its limit.

    `on_change` is told of each entry that is to be brought (True), or that goes.
    """

    def __init__(self, limit: int, on_change: Callable[[Entry, bool], None]) -> None:
        self.entries: dict[str, Entry] = {}
        self.memory, self.disk = Shelf(min(limit, _MEMORY_BYTES), self.evict), Shelf(limit, self.evict)
        self._on_change = on_change

    def hold(self, files: list[File], user: Ticket) -> dict[str, Entry]:
        """Those that are here come first, or the room for one input could be made by evicting another."""
        in_order = sorted(files, key=lambda file: file["hash"] not in self.entries)
        return {file["hash"]: self._hold(file, user) for file in in_order}

    def release(self, entry: Entry, user: Ticket) -> None:
        del entry.users[user]
        self.shelve(entry)

    def shelve(self, entry: Entry) -> None:
        """Lets it be evicted, if it has arrived and has no user."""
        if not entry.users and entry.content is not None and self.entries.get(entry.hash) is entry:
            entry.shelf.unused[entry] = None
            entry.shelf.make_room(0)

    def evict(self, entry: Entry) -> None:
        if self.entries.get(entry.hash) is entry:
            del self.entries[entry.hash]
            entry.shelf.unused.pop(entry, None)
            entry.shelf.used -= entry.size
            self._on_change(entry, False)

    def _hold(self, file: File, user: Ticket) -> Entry:
        if not (entry := self.entries.get(file["hash"])):
            size = max(file["size"], _LEAST_CHARGE)
            shelf = self.memory if size <= MAX_INLINE_FILE and self.memory.make_room(size) else self.disk
            shelf.make_room(size)
            shelf.used += size
            entry = self.entries[file["hash"]] = Entry(file["hash"], size, shelf)
            self._on_change(entry, True)
        entry.users[user] = None
        entry.shelf.unused.pop(entry, None)
        return entry
