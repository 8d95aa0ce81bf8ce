"""What a scheduler reads from `/v1/schedulers/{name}/queue`, and what it sends back."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from pilotage.protocol.acquire import Bookmark

NO_PILOT = 0  # in a list of pilots, the nodes that have none


class NodeAd(TypedDict):
    """A node that has an agent, and all that it offers. Only a node that is `up` takes units.

    A pilot's node starts nothing that would run past `closes`. `values` names its site's values.
    """

    rank: int
    host: str
    up: bool
    cores: int
    gpus: int
    memory: int
    properties: list[str]
    attributes: dict[str, str]
    pilot: int | None
    site: str | None
    values: list[str]
    closes: float | None


class Free(TypedDict):
    """What is left on a node. `cores` is negative while units wait in its agent's queue.

    A unit fits now if its cores, GPUs and memory are free. With `"queue": true` a unit that may be
    rerun needs only `cores + queue` cores; `queue` is about what the node finishes in a tenth of a
    second. A queued unit that does not start soon comes back as ready. `busy_until` is when the
    last unit there that has a `runtime` should end, or 0.
    """

    rank: int
    cores: int
    gpus: int
    memory: int
    queue: int
    busy_until: float


class UnitNeeds(TypedDict):
    """Cores, GPUs and memory are for each of `nodes` nodes, which must all have the same `pilot`.

    The command runs on the first rank of the placement. The nodes must have each of `values`.
    """

    cores: int
    gpus: int
    memory: int
    priority: int
    runtime: float | None
    rerun: bool
    nodes: int
    values: list[str]


class ReadyGroup(TypedDict):
    """Ready units of one workload that are equal for scheduling. `units` is an idset of their numbers.

    `attempt` is the number that their next attempt will have. `avoid` is the rank where they have
    just failed: any other node that is big enough is better, even a busy one. Unless `pilots` is null,
    they may go only to the nodes of those pilots. `files` gives the sizes of their inputs, by the ids
    that `Cached` uses.
    """

    id: int
    workload: int
    attempt: int
    needs: UnitNeeds
    avoid: int | None
    pilots: list[int] | None
    owner: str
    requirements: NotRequired[str]
    rank: NotRequired[str]
    attributes: NotRequired[dict[str, Any]]
    input_bytes: NotRequired[int]
    files: NotRequired[dict[str, int]]
    units: str


class Cached(TypedDict):
    """Files that a node's cache has gained and lost. A node that is in `shrink` loses all."""

    rank: int
    add: list[str]
    remove: list[str]


class Ranks(TypedDict):
    """The service-wide ranks: ClassAd expressions with the node as MY, and the unit as TARGET."""

    pre_job_rank: str
    post_job_rank: str


class Taken(TypedDict):
    """Units that are no longer in a group. A group that is left empty is gone."""

    id: int
    units: str


class QueueSnapshot(TypedDict):
    """Replaces all that the client knew. `follows` is the `resource.acquire` seq that it follows."""

    type: Literal["snapshot"]
    seq: int
    cursor: str
    follows: int
    nodes: list[NodeAd]
    free: list[Free]
    cached: list[Cached]
    ranks: Ranks
    ready: list[ReadyGroup]


class QueueDelta(TypedDict):
    """Apply the keys in this order. It may repeat what the client knows, or take what it never had."""

    type: Literal["delta"]
    seq: int
    cursor: str
    follows: int
    shrink: NotRequired[str]
    nodes: NotRequired[list[NodeAd]]
    free: NotRequired[list[Free]]
    cached: NotRequired[list[Cached]]
    ranks: NotRequired[Ranks]
    taken: NotRequired[list[Taken]]
    ready: NotRequired[list[ReadyGroup]]


QueueMessage = QueueSnapshot | QueueDelta | Bookmark


class Placement(TypedDict):
    """`unit` is a number or a name; `ranks`, an idset or a list."""

    workload: int
    unit: int | str
    attempt: int
    ranks: str | list[int]
    queue: NotRequired[bool]


class Verdict(TypedDict):
    accepted: bool
    reason: str | None


class Verdicts(TypedDict):
    """One verdict for each placement, in order.

    By `seq` the queue stream shows their effect, and has told again the true state of each node and
    unit in a refused one. A scheduler that reads up to it before proposing again is never behind itself.
    """

    seq: int
    placements: list[Verdict]
