"""Replies about nodes. Times are Unix times; `ranks`, `changed`, `cores` and `gpus` are idsets."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

NodeState = Literal["excluded", "draining", "drained", "offline", "up"]


class Changed(TypedDict):
    """`seq` is the stream position from which the effect shows; `changed`, whose record changed."""

    seq: int
    changed: str


class Undrained(Changed):
    """`held` is the targets that others still hold."""

    held: str


class Emptied(TypedDict):
    """`draining` is the targets that are held and not yet empty."""

    reached: bool
    draining: str


class Hold(TypedDict):
    """A hold with `until` ends by itself."""

    holder: str
    reason: str
    since: float
    until: NotRequired[float]


class Node(TypedDict):
    rank: int
    host: str
    state: NodeState
    online: bool
    cores: str
    gpus: str
    properties: list[str]
    pilot: int | None
    holds: list[Hold]


class NodePage(TypedDict):
    nodes: list[Node]
    next: int | None


class NodeGroup(TypedDict):
    """Nodes with one state and the same reasons for it. `hosts` is a hostlist."""

    state: NodeState
    reasons: list[str]
    ranks: str
    hosts: str
    node_count: int
    core_count: int
    gpu_count: int


class NodeSummary(TypedDict):
    groups: list[NodeGroup]


class HostHold(Hold):
    """`ranks` is empty while the host is away."""

    host: str
    ranks: str


class Window(TypedDict):
    """A hold that has yet to start."""

    host: str
    ranks: str
    holder: str
    reason: str
    at: float
    until: float | None


class Exclusion(TypedDict):
    host: str
    ranks: str
    actor: str
    reason: str
    since: float


class HoldPage(TypedDict):
    """Paged by host name: `limit` counts hosts."""

    holds: list[HostHold]
    windows: list[Window]
    exclusions: list[Exclusion]
    next: str | None


class HistoryEntry(TypedDict):
    """One request that changed something. `hosts` is a hostlist; `detail` names a holder, say."""

    id: int
    time: float
    actor: str
    action: str
    hosts: str
    reason: str
    detail: str


class HistoryPage(TypedDict):
    """Newest first."""

    history: list[HistoryEntry]
    next: int | None
