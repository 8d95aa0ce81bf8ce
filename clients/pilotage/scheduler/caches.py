"""Which nodes hold which files."""

from collections.abc import Iterable


class Caches:
    def __init__(self) -> None:
        self.files: dict[int, set[str]] = {}  # by rank
        self.holders: dict[str, set[int]] = {}  # by file

    def add(self, rank: int, files: Iterable[str]) -> None:
        held = self.files.setdefault(rank, set())
        for file in files:
            held.add(file)
            self.holders.setdefault(file, set()).add(rank)

    def remove(self, rank: int, files: Iterable[str]) -> None:
        held = self.files.get(rank, set())
        for file in held.intersection(files):
            held.remove(file)
            self.holders[file].remove(rank)
            if not self.holders[file]:
                del self.holders[file]
        if not held:
            self.files.pop(rank, None)

    def empty(self, rank: int) -> None:
        self.remove(rank, self.files.get(rank, ()))
