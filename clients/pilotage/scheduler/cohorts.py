"""Nodes in the order in which a profile wants them.

Nodes with one look form a `Cohort`, the tightest fit first. A `Shortlist` sorts the cohorts for one
profile. Each catches up only when it is used, and only on what has changed since.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from heapq import heappop, heappush

from pilotage.scheduler.budget import Budget
from pilotage.scheduler.filters import Traits
from pilotage.scheduler.profiles import Look, Order, Profile
from pilotage.scheduler.ranking import Room
from pilotage.scheduler.view import Node

Fit = tuple[float, Room, Traits, int, int]  # how full its queue is, ..., free memory, rank
Describe = Callable[[Node], tuple[Look, Fit] | None]
Takes = Callable[[Room, Traits], bool]


class Journal:
    """The ranks that have changed, each once, the latest last."""

    def __init__(self) -> None:
        self.serial = 0
        self._ranks: dict[int, int] = {}

    def note(self, rank: int) -> None:
        self.serial += 1
        self._ranks.pop(rank, None)
        self._ranks[rank] = self.serial

    def since(self, serial: int) -> Iterator[int]:
        for rank, noted in reversed(self._ranks.items()):
            if noted <= serial:
                break
            yield rank


@dataclass(slots=True, eq=False)
class Cohort:
    look: Look
    fits: list[Fit]
    serial: int = 0  # of its last change


class Partition:
    """The nodes that `describe` takes, in cohorts."""

    def __init__(self, nodes: dict[int, Node], journal: Journal, describe: Describe) -> None:
        self.cohorts: dict[Look, Cohort] = {}  # the last changed last
        self.places: dict[int, tuple[Look, Fit]] = {}  # by rank
        self.serial = 0
        self._nodes, self._describe = nodes, describe
        self._journal, self._seen = journal, journal.serial
        self._stale = dict.fromkeys(nodes)

    def catch_up(self, budget: Budget) -> None:
        if self._seen != self._journal.serial:
            for rank in self._journal.since(self._seen):
                self._stale[rank] = None
            self._seen = self._journal.serial
        while self._stale:
            budget.check(12)
            self._move(self._stale.popitem()[0])

    def _move(self, rank: int) -> None:
        node = self._nodes.get(rank)
        old, new = self.places.get(rank), self._describe(node) if node else None
        if old == new:
            return
        if old:
            fits = self._changing(old[0])
            del fits[bisect_left(fits, old[1])], self.places[rank]
            if not fits:
                del self.cohorts[old[0]]
        if new:
            insort(self._changing(new[0]), new[1])
            self.places[rank] = new

    def _changing(self, look: Look) -> list[Fit]:
        known = self.cohorts.pop(look, None)
        cohort = self.cohorts[look] = known or Cohort(look, [])
        cohort.serial = self.serial = self.serial + 1
        return cohort.fits


class Shortlist:
    """No unit that uses it needs less than `cores`, `gpus` and `memory`, so nodes with less do not count."""

    __slots__ = ("_entries", "_least", "_seen", "partition")

    def __init__(self, partition: Partition, cores: int, gpus: int, memory: int) -> None:
        self.partition, self._least = partition, (cores, gpus, memory)
        # Each cohort by its best node. An entry is void once the cohort's serial has moved on.
        self._entries: list[tuple[Order, Fit, int, Cohort]] = []
        self._seen = 0

    def catch_up(self, profile: Profile, budget: Budget) -> None:
        partition, entries = self.partition, self._entries
        partition.catch_up(budget)
        if self._seen == partition.serial:
            return
        changed, verdicts = [], profile.verdicts
        for cohort in reversed(partition.cohorts.values()):
            if cohort.serial <= self._seen:
                break
            changed.append(cohort)
        budget.owed += len(changed)
        cores, gpus, memory = self._least

        def is_roomy(room: Room, _: object = None) -> bool:
            return room.cores + room.queue >= cores and room.gpus >= gpus

        for cohort in reversed(changed):
            budget.owed += 3
            fits, look = cohort.fits, cohort.look
            at = 0 if fits[0][3] >= memory and is_roomy(fits[0][1]) else _first(fits, 0, is_roomy, memory)
            if at < len(fits):
                order, _ = verdicts.get(look) or profile.judge(look, budget)
                if order is not None:
                    insort(entries, (order, fits[at], cohort.serial, cohort))
            self._seen = cohort.serial
        self._seen = partition.serial
        if len(entries) > 2 * len(partition.cohorts) + 16:
            entries[:] = [entry for entry in entries if entry[2] == entry[3].serial]

    def fits(
        self, takes: Takes, memory: int, apart: dict[int, Order | None], budget: Budget
    ) -> Iterator[Fit]:
        """Those that would do, the best first. The ranks `apart` score otherwise than their cohort."""
        places, entries, unopened = self.partition.places, self._entries, 0
        # A merge of the cohorts that opens each only when its turn comes. A node apart is at place -1.
        heads: list[tuple[Order, Fit, int, list[Fit]]] = []
        for rank, order in apart.items():
            if order is not None and takes((fit := places[rank][1])[1], fit[2]):
                heappush(heads, (order, fit, -1, []))
        while heads or unopened < len(entries):
            budget.owed += 2
            if unopened < len(entries) and (not heads or entries[unopened] < heads[0][:2]):
                order, fit, serial, cohort = entries[unopened]
                if serial != cohort.serial:
                    del entries[unopened]
                    continue
                unopened += 1
                fits, at = cohort.fits, bisect_left(cohort.fits, fit)
            else:
                order, fit, at, fits = heappop(heads)
                if at < 0 or fit[4] not in apart:
                    yield fit
                at += 1
            if (at := _first(fits, at, takes, memory)) < len(fits):
                heappush(heads, (order, fits[at], at, fits))


def _first(fits: list[Fit], at: int, takes: Takes, memory: int) -> int:
    """The place of the next that would do, or the end. Nodes that differ only in memory are asked once."""
    while at < len(fits):
        fullness, room, traits, free, _ = fits[at]
        if not takes(room, traits):
            at = bisect_left(fits, (fullness, room, traits, math.inf), at)
        elif free < memory:
            at = bisect_left(fits, (fullness, room, traits, memory), at)
        else:
            break
    return at
