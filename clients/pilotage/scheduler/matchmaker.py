"""Chooses nodes by requirements and ranks. For a unit that none of them concerns, `Ranking` does."""

import math
from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from enum import Enum, auto
from heapq import merge
from typing import cast

from pilotage.classad import compiled
from pilotage.protocol.queue import NodeAd, Ranks
from pilotage.scheduler.budget import Budget
from pilotage.scheduler.caches import Caches
from pilotage.scheduler.cohorts import Cohort, Entry, Fit, Journal, Least, Partition, Shortlist
from pilotage.scheduler.profiles import Lens, Look, Profile, Profiles, Terms
from pilotage.scheduler.ranking import Ranking, Room
from pilotage.scheduler.view import Group, Needs, Node, QueueView, teams

EXPECT_SECONDS = 300.0  # how long a placed unit's inputs count as cached, unless the agent confirms them
_MEMORY_STEPS = 20_000_000  # what is remembered grows with the work done, so it is dropped this often
_FEW_HOLDERS = 32


class _Use(Enum):
    START = auto()
    QUEUE = auto()
    EMPTY = auto()  # as if nothing ran there

    __hash__ = object.__hash__


class Matchmaker:
    """Its answers may raise `Spent`."""

    def __init__(self, view: QueueView, ranking: Ranking, budget: Budget, ranks: Mapping[str, str]) -> None:
        self._view, self._ranking, self._budget, self._overrides = view, ranking, budget, ranks
        self._node_reads: dict[str, frozenset[str]] = {}
        self._expected = Caches()
        self._expiries: deque[tuple[float, int, dict[str, int]]] = deque()
        self._now = self._ticked = 0.0
        self._gates_read_time = False
        self.gates_vary = False  # whether a placement can make a node match
        self.forget()

    def forget(self) -> None:
        ranks = cast(Ranks, {**self._view.ranks, **self._overrides})
        self._profiles = Profiles(ranks, self._node_reads, self._budget)
        self._journal = Journal()
        self._partitions: dict[Hashable, Partition] = {}
        self._shortlists: dict[Hashable, Shortlist] = {}
        self._forgotten = self._budget.spent

    def begin_pass(self, now: float) -> list[int]:
        """The ranks whose `TimeLeft` has changed, if anything reads it."""
        self._now, nodes = now, self._view.nodes
        while self._expiries and self._expiries[0][0] <= now:
            _, rank, files = self._expiries.popleft()
            self._expected.remove(rank, files)
            self.note_changed(rank)
        if self._budget.spent - self._forgotten > _MEMORY_STEPS + 2000 * len(nodes):
            self.forget()
        if (
            not (self._profiles.reads_time or self._gates_read_time)
            or abs(now - self._ticked) < 1 + len(nodes) / 1000
        ):
            return []
        self._ticked = now
        return [rank for rank, node in nodes.items() if node.traits.closes < math.inf]

    def note_ad(self, ad: NodeAd) -> bool:
        """Whether its expressions read more than any node's did, which changes what units are alike."""
        is_new = False
        for name, text in ad["attributes"].items():
            name, names = name.lower(), compiled(text).reads
            known = self._node_reads.get(name)
            if (names or name == "requirements") and (known is None or not names <= known):
                self._node_reads[name], is_new = names | (known or names), True
        if is_new:
            self.forget()
        return is_new

    def note_changed(self, rank: int) -> None:
        if self._partitions:
            self._journal.note(rank)

    def note_evicted(self, rank: int, files: list[str]) -> None:
        self._expected.remove(rank, files)

    def note_placed(self, group: Group, team: list[Node]) -> None:
        rank = team[0].rank
        if group.files and not self._expected.files.get(rank, set()).issuperset(group.files):
            self._expected.add(rank, group.files)
            self._expiries.append((self._now + EXPECT_SECONDS, rank, group.files))

    def note_gone(self, group: Group) -> None:
        self._profiles.forget(group)

    def terms(self, group: Group) -> Terms | None:
        """None if all nodes are the same to it, but for their room."""
        terms = self._profiles.terms(group)
        if terms.gate or terms.is_ranked or (group.files and "cachedbytes" in terms.choice.names):
            return terms
        return None

    def best(self, group: Group, terms: Terms, shunned: int | None) -> list[Node] | None:
        """As `Ranking.best`, among the nodes that match, and by their scores first."""
        needs, profile = group.needs, self._profiles.of(group, terms.choice, ranked=True)
        for use in (_Use.START, _Use.QUEUE):
            if self._ranking.has_place(needs, self._now, queued=use is _Use.QUEUE):
                nodes = self._nodes(group, needs, terms, profile, use)
                if team := next(teams((node for node in nodes if node.rank != shunned), needs.nodes), None):
                    for node in team if terms.gate else ():
                        self._charge_check(group, terms, profile, node)
                    return team
        return None

    def suitable(self, group: Group, needs: Needs) -> Iterator[int]:
        """The ranks that could take it if they were empty."""
        terms = self._profiles.terms(group)
        if not terms.gate:
            return self._ranking.suitable(needs, self._now)
        profile = self._profiles.of(group, terms.gate, ranked=False)
        return (node.rank for node in self._nodes(group, needs, terms, profile, _Use.EMPTY))

    def matches(self, group: Group, node: Node) -> bool:
        terms = self._profiles.terms(group)
        if not terms.gate:
            return True
        self._budget.check(8)
        profile = self._profiles.of(group, terms.gate, ranked=False)
        return profile.judge(self._look(group, terms, terms.gate, node), self._budget).order is not None

    def likeness(self, group: Group) -> Hashable:
        """Equal for groups that match the same nodes."""
        if not (gate := self._profiles.terms(group).gate):
            return None
        self.gates_vary |= gate.varies
        self._gates_read_time |= "timeleft" in gate.names
        return group if group.files and "cachedbytes" in gate.names else self._profiles.of(group, gate, False)

    def _charge_check(self, group: Group, terms: Terms, profile: Profile, node: Node) -> None:
        """The service evaluates the requirements again for each placement, perhaps in this process."""
        verdict = profile.verdicts.get(self._look(group, terms, terms.choice, node))
        self._budget.owed += 40 + (verdict.steps if verdict else 0)

    def _look(self, group: Group, terms: Terms, lens: Lens, node: Node) -> Look:
        files = group.files if "cachedbytes" in lens.names else {}
        return lens.look(node, self._bytes(node.rank, files, self._caches(terms)), self._now)

    def _caches(self, terms: Terms) -> tuple[Caches, ...]:
        """The service checks requirements against what is really cached."""
        is_checked = terms.gate and "cachedbytes" in terms.gate.names
        return (self._view.caches,) if is_checked else (self._view.caches, self._expected)

    def _bytes(self, rank: int, files: Mapping[str, int], caches: tuple[Caches, ...]) -> int:
        if not files:
            return 0
        self._budget.owed += len(files)
        first, last = caches[0].files.get(rank, ()), caches[-1].files.get(rank, ())
        return sum([size for file, size in files.items() if file in first or file in last])

    def _nodes(self, group: Group, needs: Needs, terms: Terms, profile: Profile, use: _Use) -> Iterator[Node]:
        """Those that match and can be used so, the best first."""
        budget, now, caches = self._budget, self._now, self._caches(terms)
        common, rare = self._by_holders(group.files if "cachedbytes" in profile.lens.names else {}, caches)
        shortlist = self._shortlist(needs, profile, use, common, caches)
        shortlist.catch_up(budget)
        apart = self._scored_apart(rare, shortlist.partition, profile, needs)
        for entry in merge(apart, shortlist.entries()) if apart else shortlist.entries():
            _, (_, room, traits, memory), serial, cohort = entry
            budget.owed += 3
            if memory < needs.memory or not needs.may_use(traits, now):
                continue
            if room.queues(needs) if use is _Use.QUEUE else room.starts(needs, math.inf):
                for node in cohort.nodes.values():
                    budget.owed += 1
                    is_listed_twice = serial > 0 and node.rank in rare
                    if not is_listed_twice and (
                        use is not _Use.START or room.starts(needs, node.busy_until - now)
                    ):
                        yield node

    def _by_holders(
        self, files: Mapping[str, int], caches: tuple[Caches, ...]
    ) -> tuple[dict[str, int], dict[int, int]]:
        """The files that many nodes hold, and the bytes of the others by rank."""
        common: dict[str, int] = {}
        rare: dict[int, int] = {}
        few = max(_FEW_HOLDERS, len(self._view.nodes) // 16)
        for file, size in files.items():
            first, last = caches[0].holders.get(file, ()), caches[-1].holders.get(file, ())
            if len(first) > few or len(last) > few:
                common[file] = size
            else:
                for rank in {*first, *last}:
                    rare[rank] = rare.get(rank, 0) + size
                self._budget.owed += 2 + len(first) + len(last)
        return common, rare

    def _scored_apart(
        self, rare: dict[int, int], partition: Partition, profile: Profile, needs: Needs
    ) -> list[Entry]:
        entries = []
        self._budget.owed += 8 * len(rare)
        for rank, size in rare.items():
            if (home := partition.homes.get(rank)) and home.fit[3] >= needs.memory:
                look = (*home.look[:5], home.look[5] + size)
                if (order := profile.judge(look, self._budget).order) is not None:
                    alone = Cohort(look, home.fit, -rank, {rank: home.nodes[rank]})
                    entries.append((order, home.fit, -rank, alone))
        return sorted(entries)

    def _shortlist(
        self, needs: Needs, profile: Profile, use: _Use, common: dict[str, int], caches: tuple[Caches, ...]
    ) -> Shortlist:
        lens = profile.lens
        rough = 0 if "requestmemory" in lens.names else max(0, needs.memory.bit_length() - 2)
        least = needs.cores, needs.gpus, needs.memory >> rough << rough
        seen_as = lens, use, (frozenset(common.items()), len(caches)) if common else None
        if shortlist := self._shortlists.get((profile, seen_as, least)):
            return shortlist

        def describe(node: Node) -> tuple[Look, Fit] | None:
            if not (fit := self._fit(node, use)):
                return None
            return lens.look(node, self._bytes(node.rank, common, caches), self._now, use is _Use.EMPTY), fit

        if seen_as not in self._partitions:
            self._budget.check(len(self._view.nodes) >> 2)
            self._partitions[seen_as] = Partition(self._view.nodes, self._journal, describe)
        shortlist = Shortlist(self._partitions[seen_as], profile, Least(*least))
        return self._shortlists.setdefault((profile, seen_as, least), shortlist)

    def _fit(self, node: Node, use: _Use) -> Fit | None:
        if use is _Use.EMPTY:
            return 0, Room(node.ad["gpus"], node.ad["cores"], 0, 0, ()), node.traits, node.ad["memory"]
        if not (room := self._ranking.room(node.rank)):
            return None
        if use is _Use.START:
            return (0, room, node.traits, node.memory) if room.cores > 0 else None
        return (-room.cores / room.queue, room, node.traits, node.memory) if room.queue else None
