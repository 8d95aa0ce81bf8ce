"""What the core stores. Each row type has the columns of one table, in order, its key first."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pilotage.protocol.tokens import Role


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


@dataclass
class Rows:
    """Rows by table and key. `None` deletes a row."""

    nodes: dict[int, NodeRow | None] = field(default_factory=dict)
    properties: dict[str, PropertyRow | None] = field(default_factory=dict)
    known_hosts: dict[str, KnownHostRow] = field(default_factory=dict)
    holds: dict[tuple[str, str], HoldRow | None] = field(default_factory=dict)
    exclusions: dict[str, ExclusionRow | None] = field(default_factory=dict)
    liveness: dict[str, LivenessRow | None] = field(default_factory=dict)
    tokens: dict[str, TokenRow] = field(default_factory=dict)
    settings: dict[str, SettingRow] = field(default_factory=dict)
    events: dict[int, EventRow] = field(default_factory=dict)
    history: dict[int, HistoryRow] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(vars(self).values())
