"""Chooses nodes by requirements and ranks. For a unit that none of them concerns, `Ranking` does."""

import math
from collections import Counter, deque
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import cast

from pilotage.classad import compiled
from pilotage.protocol.queue import NodeAd, Ranks
from pilotage.scheduler.budget import Budget
from pilotage.scheduler.caches import Caches
from pilotage.scheduler.cohorts import Fit, Journal, Partition, Shortlist
from pilotage.scheduler.filters import Traits
from pilotage.scheduler.profiles import Lens, Look, Profile, Profiles, Terms
from pilotage.scheduler.ranking import Ranking, Room
from pilotage.scheduler.view import Group, Needs, Node, QueueView, teams

EXPECT_SECONDS = 300.0  # how long a placed unit's inputs count as cached, unless the agent confirms them
_MEMORY_STEPS = 20_000_000  # what is remembered grows with the work done, so it is dropped this often
_FEW_HOLDERS = 32

_START, _QUEUE, _EMPTY = range(3)  # how a node would be used. The last is as if nothing ran there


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
        self._scored_apart = Counter[frozenset[str]]()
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
        for use in (_START, _QUEUE):
            if self._ranking.has_place(needs, self._now, queued=use == _QUEUE):
                nodes = self._nodes(group, needs, terms, profile, use, shunned)
                for team in teams(nodes, needs.nodes):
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
        return (node.rank for node in self._nodes(group, needs, terms, profile, _EMPTY))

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

    def _nodes(
        self, group: Group, needs: Needs, terms: Terms, profile: Profile, use: int, shunned: int | None = None
    ) -> Iterator[Node]:
        """Those that match and can be used so, the best first."""
        budget, now, caches = self._budget, self._now, self._caches(terms)
        files = group.files if "cachedbytes" in profile.lens.names else {}
        common, rare = self._by_holders(files, caches) if files else ({}, {})
        shortlist = self._shortlist(needs, profile, use, common, caches)
        shortlist.catch_up(profile, budget)
        apart = {}
        for rank, size in rare.items():
            if (place := shortlist.partition.places.get(rank)) and place[1][3] >= needs.memory:
                apart[rank] = profile.judge((*place[0][:5], place[0][5] + size), budget).order

        def takes(room: Room, traits: Traits) -> bool:
            has_room = room.queues(needs) if use == _QUEUE else room.starts(needs, math.inf)
            return has_room and needs.may_use(traits, now)

        for _, room, _, _, rank in shortlist.fits(takes, needs.memory, apart, budget):
            node = self._view.nodes[rank]
            if rank != shunned and (use != _START or room.starts(needs, node.busy_until - now)):
                yield node

    def _by_holders(
        self, files: Mapping[str, int], caches: tuple[Caches, ...]
    ) -> tuple[dict[str, int], dict[int, int]]:
        """The files that get a partition of their own, and the bytes of the others by rank.

        Files that many nodes hold get one once scoring those nodes one by one has cost as much.
        """
        first, last = caches[0].holders, caches[-1].holders
        counts = {file: len(first.get(file, ())) + len(last.get(file, ())) for file in files}
        common = {file: files[file] for file, count in counts.items() if count > _FEW_HOLDERS}
        if common:
            self._scored_apart[key := frozenset(common)] += sum(map(counts.__getitem__, common))
            if self._scored_apart[key] < len(self._view.nodes):
                common = {}
        rare: dict[int, int] = {}
        for file, size in files.items():
            if file not in common:
                for rank in {*first.get(file, ()), *last.get(file, ())}:
                    rare[rank] = rare.get(rank, 0) + size
                self._budget.owed += counts[file]
        self._budget.owed += 3 * len(files) + 8 * len(rare)
        return common, rare

    def _shortlist(
        self, needs: Needs, profile: Profile, use: int, common: dict[str, int], caches: tuple[Caches, ...]
    ) -> Shortlist:
        lens = profile.lens
        rough = 0 if "requestmemory" in lens.names else max(0, needs.memory.bit_length() - 2)
        least = needs.cores, needs.gpus, needs.memory >> rough << rough
        seen_as = lens, use, (frozenset(common.items()), len(caches)) if common else None
        if shortlist := profile.shortlists.get(key := (seen_as, least)):
            return shortlist
        if seen_as not in self._partitions:
            self._budget.check(len(self._view.nodes) >> 2)
            describe = partial(self._describe, lens, use, common, caches)
            self._partitions[seen_as] = Partition(self._view.nodes, self._journal, describe)
        return profile.shortlists.setdefault(key, Shortlist(self._partitions[seen_as], *least))

    def _describe(
        self, lens: Lens, use: int, files: dict[str, int], caches: tuple[Caches, ...], node: Node
    ) -> tuple[Look, Fit] | None:
        if use == _EMPTY:
            room, memory = Room(node.ad["gpus"], node.ad["cores"], 0, 0, ()), node.ad["memory"]
        elif (left := self._ranking.room(node.rank)) and (left.cores if use == _START else left.queue) > 0:
            room, memory = left, node.memory
        else:
            return None
        look = lens.look(node, self._bytes(node.rank, files, caches), self._now, use == _EMPTY)
        return look, (room.fullness if use == _QUEUE else 0, room, node.traits, memory, node.rank)
