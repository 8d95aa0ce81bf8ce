"""An agent as the service knows it: what it offers, what it holds, and its connection."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pilotage.protocol.idset import IdSet
from pilotage.protocol.resources import Hardware
from pilotage_service.core.pilots.pilot import Pilot
from pilotage_service.core.rows import AgentRow
from pilotage_service.core.units.work import Needs, Unit


class Offer(NamedTuple):
    """What an agent found on its node."""

    cores: IdSet
    gpus: IdSet
    memory: int
    attributes: dict[str, str]


@dataclass(eq=False, repr=False)
class Agent:
    id: str
    owner: str  # the name of its token
    host: str
    offer: Offer
    last_heard: float
    online: bool = True
    empty: bool = False  # it has confirmed, since its node went down, that nothing runs there
    pilot: Pilot | None = None
    values: dict[str, str] = field(default_factory=dict)  # of its site
    rank: int = -1
    cores: IdSet = field(default_factory=IdSet)  # the part of the offer that its node uses
    gpus: IdSet = field(default_factory=IdSet)

    channel: int = 0  # its connection; 0 while it has none
    last_channel: int = 0  # its latest, even if that has closed
    recall: int = 0  # the recall that it is asked to confirm; 0 while its node is up
    recalls: int = 0  # so far; it numbers them
    queue: int = 0  # cores' worth of units that it will queue

    units: dict[Unit, bool] = field(default_factory=dict)  # whether it holds its cores
    transfers: int = 0  # units that hold none, since they wait for files
    guests: int = 0  # multi-node units whose command runs elsewhere
    free_cores: int = 0
    free_gpus: int = 0
    free_memory: int = 0
    busy_until: float = 0.0
    maintenance: float | None = None  # when its node's next window starts
    cache: set[str] = field(default_factory=set)  # file ids; not stored, since each hello brings them

    # Evidence against its node, since its last success.
    has_succeeded: bool = False
    failures: int = 0
    done_elsewhere: list[str] = field(default_factory=list)
    last_failure: str = ""

    def take(self, rank: int, hardware: Hardware) -> None:
        """Use no more than the node has, and the node's own ids where the agent has them."""

        def share(found: IdSet, declared: IdSet) -> IdSet:
            return declared if declared <= found else IdSet(found[: len(declared)] if declared else ())

        self.rank = rank
        self.cores, self.gpus = share(self.offer.cores, hardware.cores), share(self.offer.gpus, hardware.gpus)
        self.free_cores, self.free_gpus, self.free_memory = len(self.cores), len(self.gpus), self.offer.memory
        for unit, holds_cores in self.units.items():
            self._charge(unit.entry.needs, holds_cores)

    @property
    def pilot_id(self) -> int | None:
        return self.pilot.id if self.pilot else None

    @cached_property
    def has_requirements(self) -> bool:
        return any(name.lower() == "requirements" for name in self.offer.attributes)

    def is_big_enough(self, needs: Needs) -> bool:
        return (
            needs.cores <= len(self.cores)
            and needs.gpus <= len(self.gpus)
            and needs.memory <= self.offer.memory
        )

    @property
    def closes(self) -> float | None:
        """Nothing may start there that would run past this."""
        ends = self.pilot.closes if self.pilot else None
        return min(ends, self.maintenance) if ends and self.maintenance else ends or self.maintenance

    def may_run(self, needs: Needs, now: float) -> bool:
        """Whether it has the time, and its site the values."""
        if (closes := self.closes) and now + (needs.runtime or 0) >= closes:
            return False
        return not needs.values or all(name in self.values for name in needs.values)

    @property
    def queue_room(self) -> int:
        """The agent knows nothing of guests, so it would start queued units on their cores."""
        return 0 if self.guests else self.queue

    def has_room(self, needs: Needs, *, queue: bool = False) -> bool:
        cores = self.free_cores + (self.queue_room if queue and needs.rerun and needs.nodes == 1 else 0)
        return needs.cores <= cores and needs.gpus <= self.free_gpus and needs.memory <= self.free_memory

    def add(self, unit: Unit) -> None:
        self.units[unit] = True
        self.guests += unit.agent is not self
        self._charge(unit.entry.needs, 1)

    def set_holding(self, unit: Unit, holds_cores: bool) -> None:
        change, self.units[unit] = holds_cores - self.units[unit], holds_cores
        self.transfers -= change
        self._charge(unit.entry.needs, change)

    def reclaim_lent_cores(self) -> None:
        """Before it takes a guest: a unit that waits for inputs would start on the guest's cores."""
        if self.transfers:
            for unit, holds_cores in self.units.items():
                if not holds_cores and unit.state == "staging_in":
                    self.set_holding(unit, True)

    def remove(self, unit: Unit) -> None:
        holds_cores = self.units.pop(unit)
        self.transfers -= not holds_cores
        self.guests -= unit.agent is not self
        self._charge(unit.entry.needs, -holds_cores)
        if not self.units:
            self.busy_until = 0.0

    def _charge(self, needs: Needs, sign: int) -> None:
        self.free_cores -= sign * needs.cores
        self.free_gpus -= sign * needs.gpus
        self.free_memory -= sign * needs.memory

    def row(self) -> AgentRow:
        cores, gpus, memory, attributes = self.offer
        return AgentRow(
            self.id,
            self.rank,
            self.owner,
            str(cores),
            str(gpus),
            memory,
            json.dumps(attributes),
            self.online,
            self.empty,
            self.pilot_id,
        )
