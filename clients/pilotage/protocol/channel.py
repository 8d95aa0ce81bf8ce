"""What an agent and the service say on the WebSocket at `CHANNEL_PATH`: one JSON object a frame.

The agent sends a `Hello` and gets a `Welcome` or a `Refusal`. Then it sends `Report`s and gets
`Orders`. An agent runs a unit only on an order from the connection that it has now, and drops its
queue when that breaks. So a unit that a `Hello` does not list was never started.
"""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from pilotage.protocol.files import File
from pilotage.protocol.units import Stream

CHANNEL_PATH = "/v1/agents/channel"
PROTOCOL_VERSION = 1

# Workload, unit number, attempt. A restored backup gives keys out again, so an attempt is known by its key
# together with its *term*: the random name of the spell as leader in which it was placed.
Key = tuple[int, int, int]

# `lost` is an attempt that the agent stopped for a reason of its own, such as leaving; `expired`,
# one that it stopped because its pilot was running out.
Outcome = Literal["done", "failed", "canceled", "lost", "expired"]


class Hello(TypedDict):
    """`agent` is random, and lasts as long as the process. `cores` and `gpus` are idsets.

    `attempts` is all that it has started, and whose result the service has not acknowledged;
    `terms` has the term of each.
    The token says which pilot it is of; `age` is how many seconds of that pilot's walltime have passed.
    `cached` is the `file_id` of each file in its cache. `attributes` are ClassAd expressions.
    """

    protocol: int
    agent: str
    host: str
    cores: str
    gpus: str
    memory: int
    attributes: dict[str, str]
    attempts: list[Key]
    terms: NotRequired[list[str]]
    age: NotRequired[float]
    cached: NotRequired[list[str]]


class Welcome(TypedDict):
    """Use only these `cores` and `gpus`, a subset of the hello's. Report at least every `heartbeat` seconds.

    Kill the attempts in `forget`, and never report on them: they were given up. `values` is for
    `{{site.NAME}}`. In a pilot, stop all units in `closes_in` seconds; the pilot ends `margin` seconds later.
    """

    rank: int
    cores: str
    gpus: str
    heartbeat: float
    forget: list[Key]
    values: dict[str, str]
    closes_in: float | None
    margin: float


class Refusal(TypedDict):
    """Unless `retry` is true, the agent lets its running units finish, and exits."""

    refused: str
    retry: bool


class Run(TypedDict):
    """`spec` is a `UnitSpec` as JSON text, the same for a whole array. Sizes are MiB, and times seconds.

    `inputs` is every file to put in the sandbox, with the last checkpoint, each at its `path`: read them
    with `GET /v1/blobs/{hash}?workload=&unit=`. `hosts` is the nodes of a multi-node unit, this one first.
    """

    key: Key
    term: str
    name: str
    index: int | None
    spec: str
    inputs: NotRequired[list[File]]
    hosts: NotRequired[list[str]]


class Peek(TypedDict):
    """Asks for a running attempt's output from `offset`.

    Answer at once with what there is; with `wait`, not before there is some or the attempt has ended.
    """

    id: int
    key: Key
    stream: Stream
    offset: int
    wait: bool


class Orders(TypedDict, total=False):
    """Follow the keys in this order.

    `ack`: the results of reports up to this number are stored. `cancel`: return each if it is queued,
    else kill it and report it `canceled`. `recall`: return all that is queued, and if it is not 0, say
    `empty` with this number once nothing runs. The service answers a report that says nothing with an
    `ack` too, so silence for several heartbeats means a dead connection. `forget` is as in `Welcome`.
    `leave` gives the reason why its pilot has ended: kill all units and exit, reporting nothing.
    """

    ack: int
    forget: list[Key]
    run: list[Run]
    cancel: list[Key]
    recall: int
    peek: list[Peek]
    leave: str


class Output(TypedDict, total=False):
    """Either `data` (base64), or the SHA-256 of a blob already sent with `PUT /v1/blobs/{hash}?workload=`.

    `overflow` is the path of the file that holds what came after `MAX_KEPT_OUTPUT` bytes.
    """

    data: str
    blob: str
    overflow: str


class Result(TypedDict):
    """`reason` is for what the exit code or the signal does not say: a timeout, a missing program.

    `outputs` and `checkpoint` are stored already, or bring their data. A checkpoint's paths are those in
    the sandbox.
    """

    key: Key
    term: NotRequired[str]
    outcome: Outcome
    started: float
    ended: float
    exit_code: NotRequired[int]
    signal: NotRequired[int]
    reason: NotRequired[str]
    stdout: NotRequired[Output]
    stderr: NotRequired[Output]
    outputs: NotRequired[list[File]]
    checkpoint: NotRequired[list[File]]


class Step(TypedDict):
    """An attempt has reached this state. It need not be sent when the result is ready."""

    key: Key
    state: Literal["staging_in", "running", "staging_out"]
    time: float


class Peeked(TypedDict):
    """`data` is base64. It is empty at the end of what there is, or if the attempt is not running."""

    id: int
    data: str


class Report(TypedDict):
    """`number` rises by one. `queue` is how many cores' worth of units the agent would like queued.

    `returned` were never started. `goodbye` is the agent's last word: all its processes are gone.
    `cached` and `uncached` are the changes to its cache. A file counts from when its transfer begins.
    """

    number: int
    queue: NotRequired[int]
    steps: NotRequired[list[Step]]
    results: NotRequired[list[Result]]
    returned: NotRequired[list[Key]]
    peeked: NotRequired[list[Peeked]]
    cached: NotRequired[list[str]]
    uncached: NotRequired[list[str]]
    empty: NotRequired[int]
    goodbye: NotRequired[bool]
