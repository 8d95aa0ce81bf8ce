"""Replies about workloads and units. Times are Unix times."""

from typing import Literal, NotRequired, get_args

from typing_extensions import TypedDict

UnitState = Literal[
    "waiting", "ready", "placed", "staging_in", "running", "staging_out", "done", "failed", "canceled"
]
WorkloadState = Literal["active", "done", "failed", "canceled"]
Stream = Literal["stdout", "stderr"]

UNIT_STATES: tuple[UnitState, ...] = get_args(UnitState)  # in the order that a unit passes them
FINAL_STATES: tuple[UnitState, ...] = ("done", "failed", "canceled")
INDEX = "{{index}}"


class Submitted(TypedDict):
    """`units` counts the units that this request added; their numbers go on from `first`."""

    id: int
    units: int
    first: int


class WorkloadInfo(TypedDict):
    """`counts` leaves out zeros. `reason` says why an active workload has nothing running."""

    id: int
    name: str
    owner: str
    state: WorkloadState
    open: bool
    counts: dict[UnitState, int]
    reason: str | None
    submitted: float
    ended: float | None


class WorkloadPage(TypedDict):
    """Newest first."""

    workloads: list[WorkloadInfo]
    next: int | None


class UnitInfo(TypedDict):
    """`attempts` is a count. The exit code, host and times are those of the latest attempt.

    `overflow` names the files on `host` that hold output past the cap.
    """

    number: int
    name: str
    state: UnitState
    reason: str | None
    exit_code: int | None
    signal: int | None
    attempts: int
    host: str | None
    pilot: int | None
    started: float | None
    ended: float | None
    overflow: str | None


class UnitPage(TypedDict):
    units: list[UnitInfo]
    next: int | None


class AttemptInfo(TypedDict):
    attempt: int
    outcome: str
    reason: str | None
    exit_code: int | None
    signal: int | None
    host: str
    started: float | None
    ended: float


class AttemptList(TypedDict):
    """The attempts of one unit that have ended."""

    attempts: list[AttemptInfo]


class Waited(TypedDict):
    """`counts` is over exactly the units waited for. `reason` says why none of them is running."""

    reached: bool
    ok: bool
    counts: dict[UnitState, int]
    reason: NotRequired[str]
    states: NotRequired[dict[str, UnitState]]


class Affected(TypedDict):
    """How many units a cancel or a retry applies to."""

    id: int
    units: int


class Cause(TypedDict):
    """Units that are in one state for one reason. `examples` names the first few.

    Those that are `unfit` wait for more than their turn: for other nodes, or for a hold to be released.
    """

    state: UnitState
    reason: str
    count: int
    examples: list[str]
    details: list[str]
    unfit: bool


class Explanation(TypedDict):
    causes: list[Cause]


class Progress(TypedDict):
    """A message of a workload's `watch` stream, about the units selected.

    `units` holds those, in the states asked for, that changed since the last message. A `snapshot`
    starts afresh, so units may come again after a break. Once `reached` is true, all have ended and
    all were sent. With `stuck`, none is on a node, and the first that is ready is `unfit`.
    """

    type: Literal["snapshot", "delta"]
    cursor: str
    counts: dict[UnitState, int]
    reason: str | None
    stuck: bool
    reached: bool
    units: list[UnitInfo]
