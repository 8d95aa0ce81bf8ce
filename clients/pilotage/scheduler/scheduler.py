"""Messages in, placements out.

A ready group is in one of four places: `_agenda`, to be tried; `_blocked`, since no node had room;
`_unsuited`, since no node is big enough; or `_unmatched`, since the requirements rule out all that are.
Only a node that changes can help a blocked group, so each such node wakes the first one that it can
take, and then the next. A pass looks at nothing else.
"""

from collections.abc import Mapping
from heapq import heappop
from itertools import count

from pilotage.protocol.queue import Placement, QueueMessage
from pilotage.scheduler.budget import PLACEMENT_CREDIT, Agenda, Budget, Spent
from pilotage.scheduler.filters import passes
from pilotage.scheduler.line import Line, Turn
from pilotage.scheduler.matchmaker import Matchmaker
from pilotage.scheduler.ranking import Ranking
from pilotage.scheduler.reservations import Reservations
from pilotage.scheduler.view import Group, Needs, Node, QueueView

MOST_PLACEMENTS = 2000
_TRY_STEPS = 40
_WAKE_STEPS = 10


class Scheduler:
    """Priority, then submission order; the ranks, then best fit; backfill, until a unit reserves a node.

    `ranks` may hold a `pre_job_rank` and a `post_job_rank`, which replace those of the service.
    """

    def __init__(self, ranks: Mapping[str, str] | None = None) -> None:
        self.view = QueueView()
        self._ranking = Ranking()
        self._reservations = Reservations()
        self._budget = Budget()
        self._matchmaker = Matchmaker(self.view, self._ranking, self._budget, ranks or {})
        self._agenda = Agenda(self._budget)
        self._blocked = Line()
        self._unsuited: dict[Group, None] = {}
        self._unmatched: dict[Group, None] = {}
        self._to_retry: dict[Group, None] = {}  # on their way to the agenda
        self._changed: dict[int, Turn | None] = {}  # ranks that have yet to look at the line, past that turn
        self._serials = count()

    @property
    def is_behind(self) -> bool:
        """Whether `propose` has more to do, even if no message comes."""
        return bool(self._agenda or self._changed or self._to_retry or self._reservations.changed)

    def feed(self, message: QueueMessage) -> None:
        changes = self.view.apply(message)
        if message["type"] == "snapshot" or "ranks" in message:
            self._matchmaker.forget()
        for group in changes.gone:
            self._blocked.discard(group)
            for groups in (self._unsuited, self._unmatched, self._to_retry):
                groups.pop(group, None)
            self._note_gone(group)
        for group in changes.added:
            self._agenda.add(self._turn(group))
        for ad in changes.ads:
            self._reservations.release(ad["rank"])
            self._to_retry |= self._unmatched
            self._unmatched.clear()
            if self._matchmaker.note_ad(ad):
                self._to_retry |= dict.fromkeys(self._blocked.turns)
                self._blocked = Line()
        for cached in changes.cached:
            self._matchmaker.note_evicted(cached["rank"], cached["remove"])
        for rank in changes.ranks:
            if self._unsuited and (node := self.view.nodes.get(rank)):
                self._wake_unsuited(node)
            self._note_changed(rank)

    def propose(self, now: float) -> list[Placement]:
        """They count as made, until a message says otherwise. `now` is in seconds since the epoch.

        One call does a bounded amount of work. Call again soon if `is_behind`.
        """
        placements: list[Placement] = []
        agenda, budget = self._agenda, self._budget
        budget.begin_pass()
        for rank in self._matchmaker.begin_pass(now):
            self._matchmaker.note_changed(rank)
            self._changed[rank] = None
        self._reservations.review(self.view.nodes, self._suitable, now)
        while len(placements) < MOST_PLACEMENTS and self._wake(now):
            if not agenda.awake:
                agenda.begin_round()
                if not agenda.awake:
                    break
            turn, waker = heappop(agenda.awake)
            if waker is not None:
                self._changed.setdefault(waker, turn)
            is_due = agenda.admits(turn) and self.view.groups.get(turn.group.id) is turn.group
            if is_due and (placement := self._try(turn, now)):
                placements.append(placement)
            budget.spent += _TRY_STEPS if is_due else _WAKE_STEPS
        return placements

    def _wake(self, now: float) -> bool:
        """Puts on the agenda all that may come next. False if the budget ran out first."""
        budget = self._budget
        while budget.lasts:
            if self._reservations.changed:
                self._note_changed(self._reservations.changed.pop())
            elif self._to_retry:
                self._agenda.add(self._turn(self._to_retry.popitem()[0]))
            elif not self._blocked.turns:
                self._changed.clear()
                return True
            elif self._changed:
                self._wake_for(*self._changed.popitem(), now)
            else:
                return True
            budget.spent += _WAKE_STEPS
        return False

    def _try(self, turn: Turn, now: float) -> Placement | None:
        group, team = turn.group, None
        self._budget.start(group.workload)
        try:
            terms, shunned = self._matchmaker.terms(group), self._shunned(group)
            if terms:
                team = self._matchmaker.best(group, terms, shunned)
            else:
                team = self._ranking.best(group.needs, shunned, now)
            if not team:
                self._shelve(turn, now)
        except Spent:
            self._agenda.add(turn)
        self._budget.bill(group.workload, PLACEMENT_CREDIT if team else 0)
        return self._place(group, team, now) if team else None

    def _shelve(self, turn: Turn, now: float) -> None:
        group = turn.group
        if next(self._matchmaker.suitable(group, group.needs), None) is not None:
            self._blocked.add(turn, self._matchmaker.likeness(group))
            self._reservations.note_blocked(group, now)
            return
        self._reservations.note_gone(group)
        terms = self._matchmaker.terms(group)
        if not (terms and terms.gate) or next(self._ranking.suitable(group.needs, now), None) is None:
            self._unsuited[group] = None
        elif terms.gate.varies:
            self._blocked.add(turn, self._matchmaker.likeness(group))  # an empty node would not help it
        else:
            self._unmatched[group] = None

    def _place(self, group: Group, team: list[Node], now: float) -> Placement:
        placement = self.view.take(group, team, now)
        self._reservations.note_placed(group, team, now)
        self._matchmaker.note_placed(group, team)
        for node in team:
            self._ranking.update_room(node, self._reservations.kinds.get(node.rank))
            self._matchmaker.note_changed(node.rank)
            if node.rank in self._reservations.kinds or self._matchmaker.gates_vary:
                self._changed[node.rank] = None  # it may now wait for GPUs, be busy for longer, or match
        if group.units:
            self._agenda.add(self._turn(group))
        else:
            self._note_gone(group)
        return placement

    def _note_gone(self, group: Group) -> None:
        self._reservations.note_gone(group)
        self._matchmaker.note_gone(group)

    def _note_changed(self, rank: int) -> None:
        node, kind = self.view.nodes.get(rank), self._reservations.kinds.get(rank)
        if kind and not (node and node.is_big_enough(kind)):
            self._reservations.release(rank)
        self._matchmaker.note_changed(rank)
        if node:
            self._ranking.update(node, self._reservations.kinds.get(rank))
            self._changed[rank] = None
        else:
            self._ranking.remove(rank)

    def _wake_for(self, rank: int, after: Turn | None, now: float) -> None:
        if not self._ranking.room(rank):
            return
        node, budget = self.view.nodes[rank], self._budget

        def accepts(needs: Needs) -> bool:
            budget.spent += 2
            return self._ranking.accepts(rank, needs, now)

        def matches(group: Group) -> bool:
            budget.start(group.workload)
            try:
                return self._matchmaker.matches(group, node)
            except Spent:
                return True  # the agenda knows how to make it wait
            finally:
                budget.bill(group.workload)

        turns = [self._blocked.first(accepts, matches, after)]
        # The line may skip the kind that has reserved the node, which is let in where easier ones are not.
        kind = self._reservations.kinds.get(rank)
        if kind and node.has_room(kind):
            turns += [
                turn
                for group in self._reservations.groups_for(rank)
                if (turn := self._blocked.turns.get(group)) and (not after or turn > after)
                if accepts(group.needs) and matches(group)
            ]
        if turn := min(filter(None, turns), default=None):
            self._blocked.discard(turn.group)
            self._agenda.add(turn, rank)

    def _wake_unsuited(self, node: Node) -> None:
        if not self._ranking.has_one_like(node):
            for group in [group for group in self._unsuited if node.is_big_enough(group.needs)]:
                if passes(group.needs.filter, node.traits):
                    self._to_retry[group] = self._unsuited.pop(group)

    def _suitable(self, group: Group, needs: Needs) -> list[int] | None:
        """None if that is not known yet."""
        self._budget.start(group.workload)
        try:
            return list(self._matchmaker.suitable(group, needs))
        except Spent:
            return None
        finally:
            self._budget.bill(group.workload)

    def _shunned(self, group: Group) -> int | None:
        """The rank to avoid, if any other would do. A team takes what it can get."""
        if group.avoid is None or group.needs.nodes > 1:
            return None
        has_other = any(rank != group.avoid for rank in self._matchmaker.suitable(group, group.needs))
        return group.avoid if has_other else None

    def _turn(self, group: Group) -> Turn:
        return Turn(-group.needs.priority, group.workload, group.units.min(), next(self._serials), group)
