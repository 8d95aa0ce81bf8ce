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
SLOW_TRANSFER = 0.05  # the service hears of none that is over sooner, and lends the cores of the others

_NO_FILLER = Filler(None, {})


@dataclass(slots=True, eq=False)
class Ticket:
    """An order to run a unit. It holds `cores` and `gpus` from `Slots.take` until `Slots.release`."""

    run: Run
    spec: "UnitSpec"
    arrived: float
    filler: Filler = _NO_FILLER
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
                return ticket
        return None

    def release(self, ticket: Ticket, now: float) -> None:
        self._cores.release(ticket.cores)
        self._gpus.release(ticket.gpus)
        self._free_memory += ticket.spec.get("memory", 0)
        if now - ticket.arrived < PATIENCE + LOOKAHEAD:  # the end of a long unit promises no quick turnover
            self._finished.extend([now] * len(ticket.cores))

    def remove(self, unwanted: Callable[[Ticket], bool] = lambda ticket: True) -> list[Ticket]:
        removed = [ticket for ticket in self.queue if unwanted(ticket)]
        if removed:
            self.queue = [ticket for ticket in self.queue if not unwanted(ticket)]
            self._queued_cores -= sum(ticket.spec.get("cores", 1) for ticket in removed)
        return removed

    def remove_overdue(self, now: float) -> list[Ticket]:
        return self.remove(lambda ticket: now - ticket.arrived > PATIENCE)

    def appetite(self, now: float) -> int:
        """How many cores' worth of units to ask to have queued."""
        while self._finished and now - self._finished[0] > LOOKAHEAD:
            self._finished.popleft()
        return len(self._finished)

    @property
    def has_idle_core(self) -> bool:
        return bool(self._cores.free)

    @property
    def is_running_low(self) -> bool:
        return 3 * self._queued_cores <= len(self._finished)
