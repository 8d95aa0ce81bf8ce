"""What the core stores. Each row type has the columns of one table, in order, its key first."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pilotage.protocol.pilots import PilotState
from pilotage.protocol.tokens import Role
from pilotage.protocol.units import UnitState


class NodeRow(NamedTuple):
    rank: int
    host: str
    devices: str
    declared: bool


class PropertyRow(NamedTuple):
    name: str
    ranks: str


class KnownHostRow(NamedTuple):
    host: str


class HoldRow(NamedTuple):
    host: str
    holder: str
    reason: str
    since: float
    until: float | None = None


class WindowRow(NamedTuple):
    """A hold that has yet to start."""

    host: str
    holder: str
    at: float
    until: float | None
    reason: str


class ExclusionRow(NamedTuple):
    host: str
    actor: str
    reason: str
    since: float


class LivenessRow(NamedTuple):
    host: str
    online: bool
    busy: bool


class TokenRow(NamedTuple):
    hash: str
    name: str
    role: Role
    created: float
    revoked: bool

    def acts_for(self, owner: str) -> bool:
        return self.name == owner or self.role == "admin"


class SettingRow(NamedTuple):
    name: str
    value: str


class EventRow(NamedTuple):
    """One step of `resource.acquire`. A step without a `delta` is sent as a snapshot."""

    seq: int
    cursor: str
    delta: str | None


class HistoryRow(NamedTuple):
    id: int
    time: float
    actor: str
    action: str
    hosts: str
    reason: str
    detail: str


class AgentRow(NamedTuple):
    id: str
    rank: int
    owner: str
    cores: str
    gpus: str
    memory: int
    attributes: str
    online: bool
    empty: bool
    pilot: int | None


class SiteRow(NamedTuple):
    name: str
    owner: str
    launcher: str
    values: str
    defaults: str
    max_pilots: int | None
    revision: str
    failed_starts: int
    last_failure: str
    failed_at: float


class PilotRow(NamedTuple):
    id: int
    site: str
    owner: str
    nodes: int
    cores: int
    gpus: int
    walltime: float
    queue: str | None
    account: str | None
    idle_timeout: float | None
    job_name: str
    requested: float
    state: PilotState
    reason: str | None
    stderr: str | None
    job: str | None
    launched: float | None
    started: float | None
    ended: float | None
    released: bool


class WorkloadRow(NamedTuple):
    """Beside a workload's own states, `state` may be `incoming` or `deleted`: nobody sees such a one."""

    id: int
    name: str
    owner: str
    scheduler: str
    state: str
    open: bool
    size: int
    counts: str
    canceling: str
    options: str
    submitted: float
    ended: float | None


class DescriptionRow(NamedTuple):
    """A slice of one submission's `units`, as JSON. `submission` and `first` are unit numbers."""

    workload: int
    first: int
    submission: int
    units: str
    files: str | None  # with the first slice


class UnitRow(NamedTuple):
    """A unit has a row from when it is bound, placed or ended. Until then its description says all."""

    workload: int
    number: int
    name: str
    state: UnitState
    attempts: int = 0
    failures: int = 0
    losses: int = 0
    reason: str | None = None
    agent: str | None = None
    host: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    started: float | None = None
    ended: float | None = None
    overflow: str | None = None
    pilot: int | None = None
    expiries: int = 0
    outputs: str | None = None
    checkpoint: str | None = None
    term: str | None = None


class AttemptRow(NamedTuple):
    workload: int
    unit: int
    attempt: int
    outcome: str
    reason: str | None
    exit_code: int | None
    signal: int | None
    host: str
    started: float | None
    ended: float
    stdout: bytes | None = None
    stderr: bytes | None = None
    stdout_blob: str | None = None
    stderr_blob: str | None = None


class FileRow(NamedTuple):
    """A file that a workload uses: `inline` with its data, or else in the blob store."""

    workload: int
    hash: str
    inline: bool
    data: bytes | None


class UploadRow(NamedTuple):
    """A blob that its sender may name in a submission."""

    owner: str
    hash: str
    time: float


class IdempotencyRow(NamedTuple):
    owner: str
    key: str
    digest: str
    workload: int
    first: int
    units: int
    time: float


@dataclass
class Rows:
    """Rows by table and key. `None` deletes a row."""

    nodes: dict[int, NodeRow | None] = field(default_factory=dict)
    properties: dict[str, PropertyRow | None] = field(default_factory=dict)
    known_hosts: dict[str, KnownHostRow] = field(default_factory=dict)
    holds: dict[tuple[str, str], HoldRow | None] = field(default_factory=dict)
    windows: dict[tuple[str, str, float], WindowRow | None] = field(default_factory=dict)
    exclusions: dict[str, ExclusionRow | None] = field(default_factory=dict)
    liveness: dict[str, LivenessRow | None] = field(default_factory=dict)
    tokens: dict[str, TokenRow | None] = field(default_factory=dict)
    settings: dict[str, SettingRow] = field(default_factory=dict)
    events: dict[int, EventRow] = field(default_factory=dict)
    history: dict[int, HistoryRow] = field(default_factory=dict)
    agents: dict[str, AgentRow | None] = field(default_factory=dict)
    workloads: dict[int, WorkloadRow] = field(default_factory=dict)
    descriptions: dict[tuple[int, int], DescriptionRow] = field(default_factory=dict)
    units: dict[tuple[int, int], UnitRow] = field(default_factory=dict)
    attempts: dict[tuple[int, int, int], AttemptRow] = field(default_factory=dict)
    files: dict[tuple[int, str, bool], FileRow] = field(default_factory=dict)
    uploads: dict[tuple[str, str], UploadRow | None] = field(default_factory=dict)
    sites: dict[str, SiteRow] = field(default_factory=dict)
    pilots: dict[int, PilotRow] = field(default_factory=dict)
    idempotency: dict[tuple[str, str], IdempotencyRow | None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(vars(self).values())
