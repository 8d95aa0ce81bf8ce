"""What a dashboard shows. Times are Unix times, and sets of ranks are idsets."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from pilotage.protocol.nodes import NodeState
from pilotage.protocol.pilots import PilotState
from pilotage.protocol.resources import R
from pilotage.protocol.units import UnitState


class Load(TypedDict):
    """`working` is the ranks that hold units. `cores` is those of connected agents; `busy_cores`, in use."""

    working: str
    cores: int
    busy_cores: int


class Overview(TypedDict):
    """A `snapshot` has every key. In a `delta`, each key that is present replaces its last value.

    `states` and `history` (the newest entry's id) come at once, and the rest about once a second.
    `workloads` and `pilots` are by id, and hold the newest of those that are active or have just ended.
    """

    type: Literal["snapshot", "delta"]
    cursor: str
    now: float
    states: NotRequired[dict[NodeState, str]]
    history: NotRequired[int]
    resources: NotRequired[R]
    load: NotRequired[Load]
    workloads: NotRequired[dict[int, dict[UnitState, int]]]
    pilots: NotRequired[dict[int, PilotState]]


class Occupant(TypedDict):
    """A unit on a node. Only its owner and admins get its `name`."""

    rank: int
    workload: int
    owner: str
    name: str | None
    state: UnitState
    cores: int
    started: float | None


class Occupants(TypedDict):
    """`count` includes those past the limit."""

    units: list[Occupant]
    count: int


class Span(TypedDict):
    """One attempt. `outcome` is `running` until it ends. A multi-node unit counts on its first host."""

    name: str
    host: str
    cores: int
    started: float
    ended: float
    outcome: str


class Lane(TypedDict):
    """`size` hosts, from `first` to `last`: their busy cores by column, and where attempts failed."""

    first: str
    last: str
    size: int
    busy: list[float]
    failed: list[int]


class Timeline(TypedDict):
    """Where and when a workload ran, in columns of `step` seconds from `start`.

    `capacity` is the cores of its hosts, if all are known. `spans` is every attempt, if at most 2,000.
    """

    start: float
    end: float
    step: float
    hosts: int
    capacity: int | None
    attempts: int
    lanes: list[Lane]
    spans: list[Span] | None
    slowest: list[Span]
