"""Nodes in the order in which a profile wants them.

Nodes with one look and equal room form a `Cohort`. A `Shortlist` sorts the cohorts for one profile. Each
catches up only when it is used, and only on what has changed since.
"""

from bisect import insort
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pilotage.scheduler.budget import Budget
from pilotage.scheduler.matching import Traits
from pilotage.scheduler.profiles import Look, Profile
from pilotage.scheduler.ranking import Room
from pilotage.scheduler.view import Node

Fit = tuple[float, Room, Traits, int]  # how full its queue is, ..., free memory. The best sorts first
Describe = Callable[[Node], tuple[Look, Fit] | None]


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
    """One that has lost its last node is never used again."""

    look: Look
    fit: Fit
    serial: int
    nodes: dict[int, Node] = field(default_factory=dict)


class Partition:
    """The nodes that `describe` takes, in cohorts."""

    def __init__(self, nodes: dict[int, Node], journal: Journal, describe: Describe) -> None:
        self._describe = describe
        self.cohorts: dict[tuple[Look, Fit], Cohort] = {}  # the newest last
        self.born = 0
        self._nodes, self._journal, self._seen = nodes, journal, journal.serial
        self._stale = dict.fromkeys(reversed(nodes))
        self.homes: dict[int, Cohort] = {}

    def catch_up(self, budget: Budget) -> None:
        if self._seen != self._journal.serial:
            for rank in self._journal.since(self._seen):
                self._stale[rank] = None
            self._seen = self._journal.serial
        while self._stale:
            budget.check(12)
            self._move(self._stale.popitem()[0])

    def _move(self, rank: int) -> None:
        node, old, new = self._nodes.get(rank), self.homes.pop(rank, None), None
        if node and (key := self._describe(node)):
            if not (new := self.cohorts.get(key)):
                self.born += 1
                new = self.cohorts[key] = Cohort(*key, self.born)
            new.nodes[rank], self.homes[rank] = node, new
        if old and old is not new:
            del old.nodes[rank]
            if not old.nodes:
                del self.cohorts[old.look, old.fit]


class Least(NamedTuple):
    """No unit that uses a shortlist needs less, so cohorts with less are left off it."""

    cores: int
    gpus: int
    memory: int


Entry = tuple[tuple[float, ...], Fit, int, Cohort]


class Shortlist:
    def __init__(self, partition: Partition, profile: Profile, least: Least) -> None:
        self.partition, self._profile, self._least = partition, profile, least
        self._entries: list[Entry] = []
        self._unjudged: list[Cohort] = []
        self._seen = 0

    def catch_up(self, budget: Budget) -> None:
        partition, unjudged = self.partition, self._unjudged
        partition.catch_up(budget)
        if self._seen != partition.born:
            cores, gpus, memory = self._least
            for cohort in reversed(partition.cohorts.values()):
                if cohort.serial <= self._seen:
                    break
                budget.owed += 1
                _, room, _, free_memory = cohort.fit
                if free_memory >= memory and room.cores + room.queue >= cores and room.gpus >= gpus:
                    unjudged.append(cohort)
            self._seen = partition.born
        while unjudged:
            budget.check(4)
            cohort = unjudged[-1]
            if cohort.nodes and (order := self._profile.judge(cohort.look, budget).order) is not None:
                insort(self._entries, (order, cohort.fit, cohort.serial, cohort))
            unjudged.pop()
        if len(self._entries) > 2 * len(partition.cohorts) + 16:
            self._entries = [entry for entry in self._entries if entry[3].nodes]

    def entries(self) -> Iterator[Entry]:
        """The best first."""
        entries, at = self._entries, 0
        while at < len(entries):
            if entries[at][3].nodes:
                yield entries[at]
                at += 1
            else:
                del entries[at]
