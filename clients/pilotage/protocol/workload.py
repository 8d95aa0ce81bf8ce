"""The shape of a workload file, and the bodies of requests about workloads."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NotRequired, Required

from pydantic import BeforeValidator, ConfigDict, Discriminator, Field, Tag, with_config
from typing_extensions import TypedDict

from pilotage.protocol import limits, quantities
from pilotage.protocol.files import File
from pilotage.protocol.requests import Body, Name, Timeout
from pilotage.protocol.units import UnitState

_CLOSED = ConfigDict(extra="forbid", strict=True)


def _or_text(read: Callable[[str], float]) -> BeforeValidator:
    return BeforeValidator(lambda v: read(v) if isinstance(v, str) else v, json_schema_input_type=float | str)


def _form(value: Any) -> str:
    return "<text>" if isinstance(value, str) else "<list>"


Text = Annotated[str, Field(max_length=limits.MAX_TEXT_LENGTH, pattern=r"^[^\x00]*$")]
Filled = Annotated[Text, Field(min_length=1)]
Variable = Annotated[str, Field(max_length=limits.MAX_NAME_LENGTH, pattern=r"^[^\x00=]+$")]
Mebibytes = Annotated[int, Field(ge=1, le=2**40), _or_text(quantities.mebibytes)]
Seconds = Annotated[float, Field(gt=0, le=1e9), _or_text(quantities.seconds)]
Command = Annotated[
    Annotated[Filled, Tag("<text>")] | Annotated[list[Text], Field(min_length=1), Tag("<list>")],
    Discriminator(_form),
]
Manifest = Annotated[
    dict[str, list[File]],
    Field(
        description="The files of each local source in `inputs`, by the source with `{{index}}` filled in."
    ),
]
Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Numbers = Annotated[str, Field(description="An idset of unit numbers, which count from 0 in a workload.")]


@with_config(_CLOSED)
class UnitSpec(TypedDict, total=False):
    """One unit, or with `array` many. docs/workloads.md explains each key."""

    name: Name
    command: Required[Command]
    cores: Annotated[int, Field(ge=1, le=limits.MAX_DEVICES)]
    gpus: Annotated[int, Field(ge=0, le=limits.MAX_DEVICES)]
    memory: Mebibytes
    nodes: Annotated[int, Field(ge=1, le=limits.MAX_DEVICES)]
    array: Filled
    stage: Name
    after: list[str]
    after_any: list[str]
    after_each: list[str]
    env: dict[Variable, Text]
    cwd: Filled
    stdin: Filled
    stdout: Filled
    stderr: Filled
    priority: Annotated[int, Field(ge=-(2**31), lt=2**31)]
    retries: Annotated[int, Field(ge=0, le=limits.MAX_RETRIES)]
    timeout: Seconds
    runtime: Seconds
    rerun: bool
    inputs: list[Filled]
    outputs: list[Filled]
    checkpoint: list[Filled]
    requirements: Filled
    rank: Filled
    attributes: Annotated[dict[Name, Any], Field(max_length=limits.MAX_ATTRIBUTES)]
    cluster: Name
    forward_pipes: dict[Variable, Filled]
    forward_files: dict[Filled, Filled]


@with_config(_CLOSED)
class MoreUnits(TypedDict):
    units: list[UnitSpec]
    files: NotRequired[Manifest]


@with_config(_CLOSED)
class WorkloadSpec(TypedDict, total=False):
    name: Name
    units: list[UnitSpec]
    open: bool
    max_failures: Annotated[int, Field(ge=1, le=limits.MAX_UNITS)]
    scheduler: Name
    binding: Literal["early", "late"]
    pilots: Annotated[list[Annotated[int, Field(ge=1, lt=2**62)]], Field(min_length=1, max_length=10_000)]
    files: Manifest


class Selection(Body):
    """Without `units` and `numbers`, every unit of the workload."""

    units: list[str] | None = Field(
        None, fail_fast=True, description="Units, arrays or stages. An empty list means none."
    )
    numbers: Numbers | None = None


class Explain(Selection):
    states: list[UnitState] = Field([], description="Only the units in these states. Default: any.")


class Wait(Selection):
    state: UnitState | None = Field(None, description="Default: any final state.")
    timeout: Timeout | None = None
    states: bool = Field(False, description="Also give the state of each unit.")


class Proposal(Body):
    workload: int
    unit: int | str = Field(description="The unit's number, or its name.")
    attempt: int = Field(description="The number that this attempt will have, from 1.")
    ranks: str | Annotated[list[int], Field(max_length=limits.MAX_NODES)] = Field(
        description="An idset, or a list."
    )
    queue: bool = Field(False, description="If the node has no room, let the unit wait in its agent's queue.")


class FewHashes(Body):
    hashes: list[Hash] = Field(max_length=limits.MAX_SMALL_FILES)


class Hashes(Body):
    hashes: list[Hash] = Field(max_length=limits.MAX_FILES)
