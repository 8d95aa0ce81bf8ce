"""Messages in, placements out.

A ready group is in one of three places: `_awake`, to be tried; `_blocked`, since no node had room; or
`_unsuited`, since no node would do. Only a node that changes can help a blocked group, so each
such node wakes the first one that it can take, and then the next. A pass looks at nothing else.
"""

from heapq import heappop, heappush
from itertools import count

from pilotage.protocol.queue import Placement, QueueMessage
from pilotage.scheduler.line import Line, Turn
from pilotage.scheduler.matching import passes
from pilotage.scheduler.ranking import Ranking
from pilotage.scheduler.reservations import Reservations
from pilotage.scheduler.view import Group, Needs, Node, QueueView

MOST_PLACEMENTS = 2000


class Scheduler:
    """Priority order, then submission order; best fit; backfill, until a blocked unit reserves a node."""

    def __init__(self) -> None:
        self.view = QueueView()
        self._ranking = Ranking()
        self._reservations = Reservations()
        self._awake: list[tuple[Turn, int | None]] = []  # with the rank that woke it
        self._blocked = Line()
        self._unsuited: dict[Group, None] = {}
        self._changed: dict[int, None] = {}  # ranks that have yet to look at the blocked groups
        self._serials = count()

    def feed(self, message: QueueMessage) -> None:
        changes = self.view.apply(message)
        for group in changes.gone:
            self._blocked.discard(group)
            self._unsuited.pop(group, None)
            self._reservations.note_gone(group)
        for group in changes.added:
            heappush(self._awake, (self._turn(group), None))
        for rank in changes.ranks:
            if self._unsuited and (node := self.view.nodes.get(rank)):
                self._wake_unsuited(node)
            self._note_changed(rank)

    def propose(self, now: float) -> list[Placement]:
        """They count as made, until a message says otherwise. `now` is in seconds since the epoch."""
        placements: list[Placement] = []
        reservations = self._reservations
        reservations.review(self.view.nodes, self._ranking, now)
        while len(placements) < MOST_PLACEMENTS:
            while reservations.changed:
                self._note_changed(reservations.changed.pop())
            while self._changed:
                self._wake_for(self._changed.popitem()[0], now)
            if not self._awake:
                break
            turn, waker = heappop(self._awake)
            if self.view.groups.get(turn.group.id) is turn.group and (placement := self._try(turn, now)):
                placements.append(placement)
            if waker is not None:
                self._changed[waker] = None
        return placements

    def _try(self, turn: Turn, now: float) -> Placement | None:
        group = turn.group
        team = self._ranking.best(group.needs, self._shunned(group, now), now)
        if team is None:
            if next(self._ranking.suitable(group.needs, now), None) is not None:
                self._blocked.add(turn)
                self._reservations.note_blocked(group, now)
            else:
                self._unsuited[group] = None
                self._reservations.note_gone(group)
            return None
        placement = self.view.take(group, team, now)
        self._reservations.note_placed(group, team, now)
        for node in team:
            self._ranking.update_room(node, self._reservations.kinds.get(node.rank))
            if node.rank in self._reservations.kinds:
                self._changed[node.rank] = None  # it may now wait for GPUs, or be busy for longer
        if group.units:
            heappush(self._awake, (self._turn(group), None))
        else:
            self._reservations.note_gone(group)
        return placement

    def _note_changed(self, rank: int) -> None:
        node, kind = self.view.nodes.get(rank), self._reservations.kinds.get(rank)
        if kind and not (node and node.is_big_enough(kind)):
            self._reservations.release(rank)
        if node:
            self._ranking.update(node, self._reservations.kinds.get(rank))
            self._changed[rank] = None
        else:
            self._ranking.remove(rank)

    def _wake_for(self, rank: int, now: float) -> None:
        if not self._blocked.turns or self._ranking.is_full(rank):
            return

        def accepts(needs: Needs) -> bool:
            return self._ranking.accepts(rank, needs, now)

        def allows(group: Group) -> bool:
            return group.avoid != rank or self._shunned(group, now) is None

        turns = [self._blocked.first(accepts, allows)]
        # The line may skip the kind that has reserved the node, which is let in where easier ones are not.
        kind = self._reservations.kinds.get(rank)
        if kind and self.view.nodes[rank].has_room(kind):
            turns += [
                self._blocked.turns.get(group)
                for group in self._reservations.groups_for(rank)
                if accepts(group.needs) and allows(group)
            ]
        if turn := min(filter(None, turns), default=None):
            self._blocked.discard(turn.group)
            heappush(self._awake, (turn, rank))

    def _wake_unsuited(self, node: Node) -> None:
        if not self._ranking.has_one_like(node):
            for group in [group for group in self._unsuited if node.is_big_enough(group.needs)]:
                if passes(group.needs.filter, node.traits):
                    del self._unsuited[group]
                    heappush(self._awake, (self._turn(group), None))

    def _shunned(self, group: Group, now: float) -> int | None:
        """The rank to avoid, if any other would do. A team takes what it can get."""
        if group.avoid is None or group.needs.nodes > 1:
            return None
        has_other = any(rank != group.avoid for rank in self._ranking.suitable(group.needs, now))
        return group.avoid if has_other else None

    def _turn(self, group: Group) -> Turn:
        return Turn(-group.needs.priority, group.workload, group.units.min(), next(self._serials), group)
