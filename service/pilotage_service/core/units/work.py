"""Workloads and their units. `lifecycle` changes them."""

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from pilotage.protocol.channel import Key
from pilotage.protocol.files import File
from pilotage.protocol.idset import IdSet
from pilotage.protocol.units import INDEX, UNIT_STATES, UnitState
from pilotage_service.core.rows import UnitRow, WorkloadRow
from pilotage_service.core.units.timeline import Chart

if TYPE_CHECKING:
    from pilotage_service.core.nodes.agent import Agent

UNSTARTED: tuple[UnitState, ...] = ("placed", "staging_in")  # on a node, whose agent may give it back
ON_A_NODE: tuple[UnitState, ...] = (*UNSTARTED, "running", "staging_out")


class Needs(NamedTuple):
    """All that a scheduler knows of a unit. Equal units share one."""

    cores: int
    gpus: int
    memory: int
    priority: int
    runtime: float | None
    rerun: bool
    nodes: int = 1
    values: tuple[str, ...] = ()  # that its node's site must have
    matching: str | None = None  # JSON of its `requirements`, `rank` and `attributes`


class Data(NamedTuple):
    """A unit's input, as schedulers see it: its size in bytes, and its largest files' ids and sizes."""

    size: int
    files: frozenset[tuple[str, int]]


class Input(NamedTuple):
    producer: str | None  # a unit, an array or a stage; `None` for an uploaded source
    source: str
    target: str | None


@dataclass(slots=True, eq=False)
class Label:
    """The units of an array, or those that one or more submissions gave a stage."""

    name: str
    members: IdSet
    unended: int = 0
    broken: int = 0  # members that ended, but not `done`


@dataclass(slots=True, eq=False)
class Party:
    """The units that share a `cluster` label, and so a pilot. (`Cluster` is the nodes.)"""

    members: IdSet = field(default_factory=IdSet)
    shapes: frozenset[Needs] = frozenset()
    pilot: int | None = None  # NO_PILOT for the nodes that have none
    choices: tuple[int, ...] | None = None  # until it has a pilot; `None` for any
    attempts: int = 0  # since it got its pilot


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
    uploaded: dict[str, list[File]]  # by source, for the whole submission
    inputs: tuple[Input, ...] = ()
    inputs_vary: bool = False  # from one index to the next
    data: Data | None = None  # of all its units, unless their inputs vary
    needs_vary: bool = False  # `{{index}}` is in `needs.matching`
    outputs: tuple[str, ...] = ()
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
    pilot: int | None = None
    expiries: int = 0  # in a row, with no new checkpoint
    outputs: str | None = None  # JSON, as is `checkpoint`
    checkpoint: str | None = None
    term: str | None = None  # in which it was last placed
    others: "tuple[Agent, ...]" = ()  # the nodes of a multi-node unit, beside its agent's
    data: Data | None = None  # as it was when the unit last became ready
    reads: frozenset[str] | None = None  # the hashes that its agent may fetch
    failed_on: "Agent | None" = None
    avoid: int | None = None
    party: Party | None = None

    @property
    def key(self) -> Key:
        return self.workload.id, self.number, self.attempts

    @property
    def needs(self) -> Needs:
        """Its entry's, with its index filled in."""
        needs = self.entry.needs
        if self.entry.needs_vary and needs.matching:
            return needs._replace(matching=needs.matching.replace(INDEX, str(self.index)))
        return needs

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
            " ".join([agent.id for agent in (self.agent, *self.others)]) if self.agent else None,
            self.host,
            self.exit_code,
            self.signal,
            self.started,
            self.ended,
            self.overflow,
            self.pilot,
            self.expiries,
            self.outputs,
            self.checkpoint,
            self.term,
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
    parties: dict[str, Party] = field(default_factory=dict)
    followers: dict[Unit | Label, list[Entry]] = field(default_factory=dict)  # by `after`
    any_followers: dict[Unit | Label, list[Entry]] = field(default_factory=dict)
    each_followers: dict[Entry, list[Entry]] = field(default_factory=dict)

    by_state: dict[UnitState, IdSet] = field(default_factory=lambda: {name: IdSet() for name in UNIT_STATES})
    ended: IdSet = field(default_factory=IdSet)
    unsettled: IdSet = field(default_factory=IdSet)  # units that may have to become ready, or be canceled
    dirty: IdSet = field(default_factory=IdSet)  # units whose rows are to be stored
    failures_on: "Counter[Agent]" = field(default_factory=Counter)
    bound_cores: Counter[int] = field(default_factory=Counter)  # by pilot
    live: bool = False  # false while it is being built or loaded
    last_used: float = 0.0
    choices_as_of: object = None  # what its parties' `choices` were worked out from
    chart: Chart | None = None  # once somebody has asked for its timeline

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

    @cached_property
    def binds_early(self) -> bool:
        return self.options.get("binding") == "early"

    @cached_property
    def pilots(self) -> tuple[int, ...] | None:
        return tuple(self.options["pilots"]) if "pilots" in self.options else None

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

    def drop_units(self) -> None:
        """As it leaves memory. Its units refer back to it, and the collector seldom looks at them."""
        self.live = False
        followers = self.followers, self.any_followers, self.each_followers
        for held in (self.units, self.entries, self.named, self.arrays, *followers):
            held.clear()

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
