"""Workloads, their units, and the agents that hold them. `lifecycle` changes them."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from pilotage.protocol.channel import Key
from pilotage.protocol.idset import IdSet
from pilotage.protocol.resources import Hardware
from pilotage.protocol.units import UNIT_STATES, UnitState
from pilotage_service.core.rows import AgentRow, UnitRow, WorkloadRow


class Needs(NamedTuple):
    """All that a scheduler knows of a unit. Equal units share one."""

    cores: int
    gpus: int
    memory: int
    priority: int
    runtime: float | None
    rerun: bool


@dataclass(slots=True, eq=False)
class Label:
    """The units of an array, or those that one or more submissions gave a stage."""

    name: str
    members: IdSet
    unended: int = 0
    broken: int = 0  # members that ended, but not `done`


@dataclass(slots=True, eq=False)
class Entry:
    """One item of a workload's `units`: a unit, or an array of them, numbered from `first`."""

    name: str
    first: int
    size: int
    indices: IdSet | None
    spec: str  # JSON for the agent
    needs: Needs
    retries: int
    labels: tuple[Label, ...] = ()
    after: "tuple[Unit | Label, ...]" = ()
    after_any: "tuple[Unit | Label, ...]" = ()
    after_each: "tuple[Entry, ...]" = ()
    unmet: int = 0  # how many of `after` and `after_any` are still awaited
    spoiled_by: "Unit | Label | None" = None  # one of `after` that cannot end `done`

    @property
    def span(self) -> range:
        return range(self.first, self.first + self.size)

    def number_at(self, index: int) -> int | None:
        return self.first + self.indices.rank(index) - 1 if self.indices and index in self.indices else None


@dataclass(slots=True, eq=False)
class Unit:
    workload: "Workload" = field(repr=False)
    entry: Entry
    number: int
    name: str
    index: int | None
    state: UnitState
    attempts: int = 0
    failures: int = 0  # attempts that count against `retries`
    losses: int = 0
    reason: str | None = None
    agent: "Agent | None" = None
    host: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    started: float | None = None
    ended: float | None = None
    overflow: str | None = None
    failed_on: "Agent | None" = None
    avoid: int | None = None

    @property
    def key(self) -> Key:
        return self.workload.id, self.number, self.attempts

    def row(self) -> UnitRow:
        return UnitRow(
            self.workload.id,
            self.number,
            self.name,
            self.state,
            self.attempts,
            self.failures,
            self.losses,
            self.reason,
            self.agent.id if self.agent else None,
            self.host,
            self.exit_code,
            self.signal,
            self.started,
            self.ended,
            self.overflow,
        )


@dataclass(eq=False, repr=False)
class Workload:
    id: int
    name: str
    owner: str
    scheduler: str
    state: str
    open: bool
    options: dict[str, Any]
    submitted: float
    finished: float | None = None
    canceling: IdSet = field(default_factory=IdSet)  # the stored intent, until each has ended

    units: list[Unit] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    named: dict[str, Unit] = field(default_factory=dict)
    arrays: dict[str, Entry] = field(default_factory=dict)
    labels: dict[str, list[Label]] = field(default_factory=dict)
    followers: dict[Unit | Label, list[Entry]] = field(default_factory=dict)  # by `after`
    any_followers: dict[Unit | Label, list[Entry]] = field(default_factory=dict)
    each_followers: dict[Entry, list[Entry]] = field(default_factory=dict)

    by_state: dict[UnitState, IdSet] = field(default_factory=lambda: {name: IdSet() for name in UNIT_STATES})
    ended: IdSet = field(default_factory=IdSet)
    unsettled: IdSet = field(default_factory=IdSet)  # units that may have to become ready, or be canceled
    dirty: IdSet = field(default_factory=IdSet)  # units whose rows are to be stored
    failures_on: "Counter[Agent]" = field(default_factory=Counter)
    live: bool = False  # false while it is being built or loaded
    last_used: float = 0.0

    @classmethod
    def of(cls, row: WorkloadRow) -> Self:
        options, canceling = json.loads(row.options), IdSet.parse(row.canceling, most=row.size)
        return cls(
            row.id,
            row.name,
            row.owner,
            row.scheduler,
            row.state,
            row.open,
            options,
            row.submitted,
            row.ended,
            canceling,
        )

    @property
    def numbers(self) -> IdSet:
        return IdSet(range(len(self.units)))

    @property
    def is_halted(self) -> bool:
        """Whether `max_failures` is reached, so that nothing more may start."""
        most = self.options.get("max_failures")
        return most is not None and len(self.by_state["failed"]) >= most

    @property
    def is_doomed(self) -> bool:
        return bool(self.canceling) or self.is_halted

    def counts(self, numbers: IdSet | None = None) -> dict[UnitState, int]:
        count = len if numbers is None else numbers.intersection_cardinality
        return {name: n for name, members in self.by_state.items() if members and (n := count(members))}

    def row(self) -> WorkloadRow:
        return WorkloadRow(
            self.id,
            self.name,
            self.owner,
            self.scheduler,
            self.state,
            self.open,
            len(self.units),
            json.dumps(self.counts()),
            str(self.canceling) if self.canceling else "",
            json.dumps(self.options),
            self.submitted,
            self.finished,
        )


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
    rank: int = -1
    cores: IdSet = field(default_factory=IdSet)  # the part of the offer that its node uses
    gpus: IdSet = field(default_factory=IdSet)

    channel: int = 0  # its connection; 0 while it has none
    recall: int = 0  # the recall that it is asked to confirm; 0 while its node is up
    recalls: int = 0
    queue: int = 0

    units: dict[Unit, None] = field(default_factory=dict)
    free_cores: int = 0
    free_gpus: int = 0
    free_memory: int = 0
    busy_until: float = 0.0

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
        for unit in self.units:
            self._charge(unit.entry.needs, 1)

    def is_big_enough(self, needs: Needs) -> bool:
        return (
            needs.cores <= len(self.cores)
            and needs.gpus <= len(self.gpus)
            and needs.memory <= self.offer.memory
        )

    def has_room(self, needs: Needs, *, queue: bool = False) -> bool:
        cores = self.free_cores + (self.queue if queue and needs.rerun else 0)
        return needs.cores <= cores and needs.gpus <= self.free_gpus and needs.memory <= self.free_memory

    def add(self, unit: Unit) -> None:
        self.units[unit], unit.agent = None, self
        self._charge(unit.entry.needs, 1)

    def remove(self, unit: Unit) -> None:
        del self.units[unit]
        unit.agent = None
        self._charge(unit.entry.needs, -1)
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
        )
