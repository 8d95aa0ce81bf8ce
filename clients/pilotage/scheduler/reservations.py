"""A kind of unit that stays blocked reserves nodes, so that a flow of narrower units cannot starve it."""

from dataclasses import dataclass, field
from heapq import heappop, heappush, nsmallest
from itertools import count, islice

from pilotage.scheduler.ranking import Ranking
from pilotage.scheduler.view import Group, Kind, Node

PATIENCE_SECONDS = 5.0

# Choosing nodes reads every node that fits, so it is rationed.
_REVIEW_SECONDS = 0.4
_SHAPES_PER_REVIEW = 8
_TIMERS_PER_REVIEW = 10_000


@dataclass(slots=True, eq=False)
class _Claim:
    """A kind that has been blocked. It lasts as long as any of its blocked groups."""

    kind: Kind
    due: float
    groups: dict[Group, None] = field(default_factory=dict)
    ranks: set[int] = field(default_factory=set)


class Reservations:
    """`changed` collects the ranks that were reserved or released, for the scheduler to drain."""

    def __init__(self) -> None:
        self.kinds: dict[int, Kind] = {}  # by rank
        self.changed: list[int] = []
        self._claims: dict[Kind, _Claim] = {}
        self._timers: list[tuple[float, int, _Claim]] = []
        self._overdue: dict[tuple[int, int], list[tuple[int, int, _Claim]]] = {}  # by cores and GPUs
        self._serials = count()
        self._reviewed = 0.0

    def note_blocked(self, group: Group, now: float) -> None:
        kind = Kind.of(group.needs)
        if kind not in self._claims:
            self._claims[kind] = _Claim(kind, now + PATIENCE_SECONDS)
            self._set_timer(self._claims[kind])
        self._claims[kind].groups[group] = None

    def note_placed(self, group: Group, rank: int, now: float) -> None:
        if claim := self._claims.get(Kind.of(group.needs)):
            claim.due = now + PATIENCE_SECONDS
            if rank in claim.ranks:
                self.release(rank)

    def note_gone(self, group: Group) -> None:
        if claim := self._claims.get(Kind.of(group.needs)):
            claim.groups.pop(group, None)
            if not claim.groups:
                for rank in list(claim.ranks):
                    self.release(rank)
                del self._claims[claim.kind]

    def release(self, rank: int) -> None:
        if kind := self.kinds.pop(rank, None):
            self._claims[kind].ranks.remove(rank)
            self.changed.append(rank)

    def groups_for(self, rank: int) -> dict[Group, None]:
        return self._claims[self.kinds[rank]].groups

    def review(self, nodes: dict[int, Node], ranking: Ranking, now: float) -> None:
        if abs(now - self._reviewed) < _REVIEW_SECONDS:
            return
        self._reviewed = now
        for _ in range(_TIMERS_PER_REVIEW):
            if not self._timers or self._timers[0][0] > now:
                break
            _, serial, claim = heappop(self._timers)
            if self._is_overdue(claim, now):
                heappush(self._overdue.setdefault(claim.kind[:2], []), (-claim.kind.priority, serial, claim))
        # Shapes take turns, so that a crowd of one shape hides no other. The widest chooses first.
        for shape in sorted(islice(self._overdue, _SHAPES_PER_REVIEW), reverse=True):
            claims = self._overdue.pop(shape)
            while claims and not self._is_overdue(claims[0][2], now):
                heappop(claims)
            if claims and self._reserve(claim := claims[0][2], nodes, ranking):
                heappop(claims)
                claim.due = now + PATIENCE_SECONDS
                self._set_timer(claim)
            if claims:
                self._overdue[shape] = claims

    def _is_overdue(self, claim: _Claim, now: float) -> bool:
        """One that has had a unit placed meanwhile goes back to the timers."""
        if claim.groups and claim.due > now:
            self._set_timer(claim)
        return bool(claim.groups) and claim.due <= now

    def _set_timer(self, claim: _Claim) -> None:
        heappush(self._timers, (claim.due, next(self._serials), claim))

    def _reserve(self, claim: _Claim, nodes: dict[int, Node], ranking: Ranking) -> bool:
        """A node for each unit, and twice as many whenever that was not enough. False if it holds none."""
        kind = claim.kind
        fitting = list(ranking.big_enough(kind.cores, kind.gpus, kind.memory))
        allowed, candidates = max(1, len(fitting) // 2), []
        for rank in fitting:
            other = self.kinds.get(rank)
            if other is None or other.priority < kind.priority:
                candidates.append(nodes[rank])
            elif other[:2] == kind[:2]:
                allowed -= 1
        units = sum(len(group.units) for group in islice(claim.groups, len(fitting)))
        wanted = min(allowed, max(units, len(claim.ranks)))
        for node in nsmallest(wanted, candidates, key=lambda node: _shortfall(kind, node)):
            self.release(node.rank)
            self.kinds[node.rank] = kind
            claim.ranks.add(node.rank)
            self.changed.append(node.rank)
        return bool(claim.ranks) or not fitting


def _shortfall(kind: Kind, node: Node) -> tuple[float, ...]:
    lacks = kind.gpus - node.gpus, kind.cores - node.cores, kind.memory - node.memory
    return *(max(0, lack) for lack in lacks), node.busy_until
