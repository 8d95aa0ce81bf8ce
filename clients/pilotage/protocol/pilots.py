"""Sites and pilots: replies, and what a site and the service tell each other. Times are Unix times."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

PilotState = Literal["pending", "queued", "active", "done", "failed", "canceled"]

ENDED_PILOT_STATES: tuple[PilotState, ...] = ("done", "failed", "canceled")
_LONGEST_MARGIN = 300.0


def margin(walltime: float) -> float:
    """How long before its end a pilot stops its units."""
    return min(_LONGEST_MARGIN, walltime / 10)


class PilotShape(TypedDict):
    """`cores` and `gpus` are for each node. `walltime` and `idle_timeout` are seconds."""

    nodes: int
    cores: int
    gpus: int
    walltime: float
    queue: str | None
    account: str | None
    idle_timeout: float | None


class PilotInfo(PilotShape):
    """`job` is the batch system's id. `reason` says why it waits, or why it ended."""

    id: int
    site: str
    owner: str
    state: PilotState
    reason: str | None
    stderr: str | None
    job: str | None
    ranks: str
    requested: float
    started: float | None
    expires: float | None
    ended: float | None


class PilotPage(TypedDict):
    """Newest first."""

    pilots: list[PilotInfo]
    next: int | None


class SiteInfo(TypedDict):
    """`defaults` fills in what a request leaves out, and is the largest pilot that `max_pilots` starts.

    `paused` says why the site has stopped starting pilots by itself.
    """

    name: str
    connected: bool
    launcher: str
    values: dict[str, str]
    defaults: PilotShape
    max_pilots: int | None
    paused: str | None


class SiteList(TypedDict):
    sites: list[SiteInfo]


class Wanted(TypedDict):
    """A file that a unit bound to the pilot will need: `GET /v1/blobs/{hash}?workload=&pilot=`."""

    workload: int
    hash: str
    size: int


class Duty(TypedDict):
    """A pilot whose job the site must start, watch, or see to an end.

    `launched` is when a launch was last recorded: from then on a job called `job_name` may exist.
    """

    pilot: PilotInfo
    job_name: str
    launched: float | None
    prefetch: list[Wanted]


class Duties(TypedDict):
    """A message of `/v1/sites/{name}/duties`. Each is whole, and one comes at least every 3 s."""

    type: Literal["snapshot"]
    cursor: str
    duties: list[Duty]


class Launch(TypedDict):
    """The token for the pilot's agents. It replaces that of any earlier launch, and ends with the pilot."""

    token: str


class JobStatus(TypedDict):
    """What a site knows of a pilot's job. `gone` means that it has ended, or is written off.

    The service believes `gone` only once none of the pilot's agents is connected. A pilot that was
    never active then fails, with this `reason` and `stderr`.
    """

    state: Literal["submitted", "unknown", "gone"]
    job: NotRequired[str]
    reason: NotRequired[str]
    stderr: NotRequired[str]
