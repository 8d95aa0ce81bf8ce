"""Decides which queued unit starts, and on which cores and GPUs. No I/O, and no clock."""

from bisect import insort
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pilotage.agent.filling import Filler
from pilotage.protocol.channel import Run

if TYPE_CHECKING:
    from pilotage.protocol.workload import UnitSpec

PATIENCE = 0.25  # a unit queued for longer goes back, to an idle node or behind something more urgent
LOOKAHEAD = 0.1  # the queue should last this long
LONGEST_QUEUE = 512
_LONGEST_FORESEEN = 20.0  # beside a longer unit, the wait for the next one is nothing
SLOW_TRANSFER = 0.05  # the service hears of none that is over sooner, and lends the cores of the others

_NO_FILLER = Filler(None, {})


@dataclass(slots=True, eq=False)
class Ticket:
    """An order to run a unit. It holds `cores` and `gpus` from `Slots.take` until `Slots.release`."""

    run: Run
    spec: "UnitSpec"
    arrived: float
    filler: Filler = _NO_FILLER
    started: float = 0.0
    cores: Sequence[int] = ()
    gpus: Sequence[int] = ()

    @property
    def stages_files(self) -> bool:
        return "inputs" in self.run or "outputs" in self.spec or "checkpoint" in self.spec


class _Pool:
    def __init__(self) -> None:
        self.free: list[int] = []
        self._usable: set[int] = set()
        self._held: set[int] = set()

    def use(self, ids: Iterable[int]) -> None:
        self._usable = set(ids)
        self.free = sorted(self._usable - self._held)

    def take(self, count: int) -> list[int]:
        taken = self.free[:count]
        del self.free[:count]
        self._held.update(taken)
        return taken

    def release(self, ids: Iterable[int]) -> None:
        for id in ids:
            self._held.remove(id)
            if id in self._usable:
                insort(self.free, id)


class Slots:
    def __init__(self, memory: int) -> None:
        self.queue: list[Ticket] = []
        self._cores, self._gpus, self._free_memory = _Pool(), _Pool(), memory
        self._queued_cores = 0
        self._finished: deque[float] = deque(maxlen=LONGEST_QUEUE)  # a time for each core released
        self._durations: deque[tuple[int, float]] = deque(maxlen=3)  # of the last long units, by workload
        self._ends: dict[Ticket, float] = {}  # when running units should end, where that can be foreseen

    def use(self, cores: Iterable[int], gpus: Iterable[int]) -> None:
        """Sets the ids to give out. Those that are held stay held."""
        self._cores.use(cores)
        self._gpus.use(gpus)

    def add(self, ticket: Ticket) -> None:
        insort(self.queue, ticket, key=lambda queued: -queued.spec.get("priority", 0))
        self._queued_cores += ticket.spec.get("cores", 1)

    def take(self, now: float) -> Ticket | None:
        """The most urgent queued unit that fits."""
        if not self._cores.free:
            return None
        for position, ticket in enumerate(self.queue):
            spec = ticket.spec
            cores, gpus, memory = spec.get("cores", 1), spec.get("gpus", 0), spec.get("memory", 0)
            if (
                cores <= len(self._cores.free)
                and gpus <= len(self._gpus.free)
                and memory <= self._free_memory
                and now - ticket.arrived <= PATIENCE
            ):
                del self.queue[position]
                self._queued_cores -= cores
                self._free_memory -= memory
                ticket.cores = self._cores.take(cores)
                if gpus:
                    ticket.gpus = self._gpus.take(gpus)
                ticket.started = now
                if self._durations and (duration := self._steady_duration(ticket)):
                    self._ends[ticket] = now + duration
                return ticket
        return None

    def _steady_duration(self, ticket: Ticket) -> float | None:
        """How long the last units took, if they were of its workload and took equally long."""
        times = [time for workload, time in self._durations if workload == ticket.run["key"][0]]
        is_steady = len(times) == self._durations.maxlen and max(times) - min(times) < LOOKAHEAD
        return min(times) if is_steady and min(times) < _LONGEST_FORESEEN else None

    def release(self, ticket: Ticket, now: float) -> None:
        self._cores.release(ticket.cores)
        self._gpus.release(ticket.gpus)
        self._free_memory += ticket.spec.get("memory", 0)
        if now - ticket.arrived < PATIENCE + LOOKAHEAD:  # the end of a long unit promises no quick turnover
            self._finished.extend([now] * len(ticket.cores))
        else:
            self._durations.append((ticket.run["key"][0], now - ticket.started))
        self._ends.pop(ticket, None)

    def remove(self, unwanted: Callable[[Ticket], bool] = lambda ticket: True) -> list[Ticket]:
        removed = [ticket for ticket in self.queue if unwanted(ticket)]
        if removed:
            self.queue = [ticket for ticket in self.queue if not unwanted(ticket)]
            self._queued_cores -= sum(ticket.spec.get("cores", 1) for ticket in removed)
        return removed

    def remove_overdue(self, now: float) -> list[Ticket]:
        return self.remove(lambda ticket: now - ticket.arrived > PATIENCE)

    def appetite(self, now: float) -> int:
        """How many cores' worth of units to ask to have queued: as many as just ended, or are about to."""
        while self._finished and now - self._finished[0] > LOOKAHEAD:
            self._finished.popleft()
        if not self._ends:
            return len(self._finished)
        self._ends = {ticket: end for ticket, end in self._ends.items() if now < end + LOOKAHEAD}
        ending = sum(len(ticket.cores) for ticket, end in self._ends.items() if end < now + LOOKAHEAD)
        return len(self._finished) + ending

    @property
    def foresees_an_end(self) -> bool:
        return bool(self._ends)

    @property
    def has_idle_core(self) -> bool:
        return bool(self._cores.free)

    @property
    def is_running_low(self) -> bool:
        return 3 * self._queued_cores <= len(self._finished)
