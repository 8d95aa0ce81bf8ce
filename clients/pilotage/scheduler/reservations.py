"""A kind of unit that stays blocked reserves nodes, so that a flow of narrower units cannot starve it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count, islice

from pilotage.scheduler.filters import Filter
from pilotage.scheduler.view import Group, Kind, Needs, Node, teams

PATIENCE_SECONDS = 5.0

# Choosing nodes reads every node that fits, so it is rationed.
_REVIEW_SECONDS = 0.4
_SHAPES_PER_REVIEW = 8
_TIMERS_PER_REVIEW = 10_000
_GROUPS_PER_CLAIM = 100

Suitable = Callable[[Group, Needs], list[int] | None]  # the ranks that would do if empty, once that is known


@dataclass(slots=True, eq=False)
class _Claim:
    """A kind that has been blocked. It lasts as long as any of its blocked groups."""

    kind: Kind
    since: float  # when it last had a unit placed, or was first blocked
    due: float
    groups: dict[Group, None] = field(default_factory=dict)
    ranks: dict[int, list[Node]] = field(default_factory=dict)  # each with its team

    def shortest(self) -> Needs:
        groups = islice(self.groups, _GROUPS_PER_CLAIM)
        return min((group.needs for group in groups), key=lambda needs: needs.runtime or 0)

    def outranks(self, other: "_Claim") -> bool:
        """A team may need every node, so it also goes before its equals that have waited less."""
        if self.kind.priority != other.kind.priority:
            return self.kind.priority > other.kind.priority
        return self.kind.nodes > 1 and self.since < other.since


class Reservations:
    """`changed` collects the ranks that were reserved or released, for the scheduler to drain."""

    def __init__(self) -> None:
        self.kinds: dict[int, Kind] = {}  # by rank
        self.changed: list[int] = []
        self._claims: dict[Kind, _Claim] = {}
        self._timers: list[tuple[float, int, _Claim]] = []
        self._overdue: dict[tuple[tuple[int, int, int], Filter], list[tuple[int, int, _Claim]]] = {}
        self._serials = count()
        self._reviewed = 0.0

    def note_blocked(self, group: Group, now: float) -> None:
        kind = Kind.of(group.needs)
        if kind not in self._claims:
            self._claims[kind] = _Claim(kind, now, now + PATIENCE_SECONDS)
            self._set_timer(self._claims[kind])
        self._claims[kind].groups[group] = None

    def note_placed(self, group: Group, team: list[Node], now: float) -> None:
        if self._claims and (claim := self._claims.get(Kind.of(group.needs))):
            claim.since, claim.due = now, now + PATIENCE_SECONDS
            for node in team:
                if node.rank in claim.ranks:
                    self.release(node.rank)

    def note_gone(self, group: Group) -> None:
        if claim := self._claims.get(Kind.of(group.needs)):
            claim.groups.pop(group, None)
            if not claim.groups:
                for rank in list(claim.ranks):
                    self.release(rank)
                del self._claims[claim.kind]

    def release(self, rank: int) -> None:
        """With the rest of its team: two kinds that each held part of one would wait for each other."""
        if kind := self.kinds.get(rank):
            ranks = self._claims[kind].ranks
            for node in ranks[rank]:
                del self.kinds[node.rank], ranks[node.rank]
                self.changed.append(node.rank)

    def groups_for(self, rank: int) -> dict[Group, None]:
        return self._claims[self.kinds[rank]].groups

    def review(self, nodes: dict[int, Node], suitable: Suitable, now: float) -> None:
        if abs(now - self._reviewed) < _REVIEW_SECONDS:
            return
        self._reviewed = now
        for _ in range(_TIMERS_PER_REVIEW):
            if not self._timers or self._timers[0][0] > now:
                break
            _, serial, claim = heappop(self._timers)
            self._release_closing(claim, nodes, now)
            if self._is_overdue(claim, now):
                kind = claim.kind
                heappush(
                    self._overdue.setdefault((kind.shape, kind.filter), []), (-kind.priority, serial, claim)
                )
        # Shapes take turns, so that a crowd of one shape hides no other. The widest chooses first.
        for shape in sorted(islice(self._overdue, _SHAPES_PER_REVIEW), reverse=True):
            claims = self._overdue.pop(shape)
            while claims and not self._is_overdue(claims[0][2], now):
                heappop(claims)
            if claims and self._reserve(claim := claims[0][2], nodes, suitable):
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

    def _release_closing(self, claim: _Claim, nodes: dict[int, Node], now: float) -> None:
        if claim.ranks:
            needs = claim.shortest()
            for rank in [rank for rank in claim.ranks if not needs.may_use(nodes[rank].traits, now)]:
                self.release(rank)

    def _reserve(self, claim: _Claim, nodes: dict[int, Node], suitable: Suitable) -> bool:
        """A team for each unit, and twice as many whenever that was not enough. False if it must wait."""
        kind = claim.kind
        if (ranks := suitable(next(iter(claim.groups)), claim.shortest())) is None:
            return False
        fitting = [nodes[rank] for rank in ranks]
        allowed, candidates = max(kind.nodes, len(fitting) // 2), []
        for node in fitting:
            other = self.kinds.get(node.rank)
            if other is None or claim.outranks(self._claims[other]):
                candidates.append(node)
            elif other.shape == kind.shape:
                allowed -= 1
        units = sum(len(group.units) for group in islice(claim.groups, len(fitting)))
        wanted = min(max(0, allowed), max(units * kind.nodes, len(claim.ranks))) // kind.nodes
        candidates.sort(key=lambda node: _shortfall(kind, node))
        for team in islice(teams(candidates, kind.nodes), wanted):
            for node in team:
                self.release(node.rank)
                self.kinds[node.rank], claim.ranks[node.rank] = kind, team
                self.changed.append(node.rank)
        return bool(claim.ranks) or not any(teams(fitting, kind.nodes))


def _shortfall(kind: Kind, node: Node) -> tuple[float, ...]:
    lacks = kind.gpus - node.gpus, kind.cores - node.cores, kind.memory - node.memory
    return *(max(0, lack) for lack in lacks), node.busy_until
