"""Rations the scheduler's work. It counts steps, of about a quarter of a microsecond, and reads no clock."""

from heapq import heappop, heappush

from pilotage.classad import Meter
from pilotage.scheduler.line import Turn

PASS_STEPS = 100_000
ROUND_STEPS = 200_000  # for one workload's expressions, before those behind it may pass
PLACEMENT_CREDIT = 2000


class Spent(Exception):
    """What was worked out so far is kept, so the same call gets further next time."""


class Budget(Meter):
    """A pass is one call of `propose`. A round lasts until every workload is served or over its share."""

    __slots__ = ("_debts", "_opened", "_pass_ends", "_stop", "owed")

    def __init__(self) -> None:
        super().__init__()
        self.owed = 0  # steps that would be done again after `Spent`, so they must not cause it
        self._debts: dict[int, int] = {}
        self._opened = self._pass_ends = self._stop = 0

    def begin_pass(self) -> None:
        self._pass_ends = self.spent + PASS_STEPS

    def begin_round(self) -> None:
        self._debts.clear()

    @property
    def lasts(self) -> bool:
        return self.spent < self._pass_ends

    def is_over(self, workload: int) -> bool:
        return self._debts.get(workload, 0) >= ROUND_STEPS

    def start(self, workload: int) -> None:
        self._opened = self.spent
        self._stop = min(self._pass_ends, self.spent + ROUND_STEPS - self._debts.get(workload, 0))

    def check(self, steps: int) -> None:
        """Before work whose result is kept."""
        if self.spent >= self._stop:
            raise Spent
        self.spent += steps

    def bill(self, workload: int, credit: int = 0) -> None:
        """For all that was done since `start`."""
        self.spent += self.owed
        self.owed = 0
        self._debts[workload] = max(0, self._debts.get(workload, 0) + self.spent - self._opened - credit)


class Agenda:
    """The groups to try, in order. Those of a workload that is over its share wait for the next round."""

    def __init__(self, budget: Budget) -> None:
        self.awake: list[tuple[Turn, int | None]] = []  # with the rank that woke it
        self._budget = budget
        self._aside: dict[int, list[Turn]] = {}

    def __bool__(self) -> bool:
        return bool(self.awake or self._aside)

    def add(self, turn: Turn, waker: int | None = None) -> None:
        heappush(self.awake, (turn, waker))

    def admits(self, turn: Turn) -> bool:
        """Of one just taken from `awake`. If not, it is set aside."""
        if self._budget.is_over(turn.workload):
            heappush(self._aside.setdefault(turn.workload, []), turn)
            return False
        if turn.workload in self._aside:
            self._bring_back(turn.workload)
        return True

    def begin_round(self) -> None:
        self._budget.begin_round()
        for workload in list(self._aside):
            self._bring_back(workload)

    def _bring_back(self, workload: int) -> None:
        """One at a time, so that a round costs nothing for those that it does not reach."""
        self.add(heappop(self._aside[workload]))
        if not self._aside[workload]:
            del self._aside[workload]
