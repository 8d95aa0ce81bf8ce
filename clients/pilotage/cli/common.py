"""The arguments that commands share, and their way to the service."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pilotage.cli.output import BAD_USAGE, fail
from pilotage.protocol import quantities
from pilotage.protocol.limits import MAX_DEVICES
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import quoted

if TYPE_CHECKING:
    from pilotage.formats import WorkloadFile
    from pilotage.sdk.client import Client
    from pilotage.sdk.handles import Handle

_WORKLOAD = "An id, a name (the newest that has it), or the FILE of `pilotage run`."
_TARGETS = "Hosts such as 'node[1-4],gpu7', or ranks such as 0-3,7."


def seconds(time: str) -> float:
    try:
        return quantities.seconds(time)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def mebibytes(option: str, size: str | None, *, may_be_zero: bool = False) -> int | None:
    try:
        count = None if size is None else quantities.mebibytes(size)
    except ValueError as error:
        fail(f"{option}: {error}", BAD_USAGE)
    if count == 0 and not may_be_zero:
        fail(f"{option} must be more than 0, not {quoted(size)}", BAD_USAGE)
    return count


def count_option(help: str, least: int = 1, most: int = MAX_DEVICES) -> Any:
    return typer.Option(min=least, max=most, metavar="N", help=help)


def time_option(help: str) -> Any:
    return typer.Option(parser=seconds, metavar="TIME", help=help)


def assignments(option: str, settings: list[str] | None) -> dict[str, str]:
    if stray := [setting for setting in settings or () if "=" not in setting]:
        fail(f"{option} takes NAME=VALUE, not {quoted(stray[0])}", BAD_USAGE)
    return dict(setting.split("=", 1) for setting in settings or ())


File = Annotated[str, typer.Argument(metavar="FILE", help="A workload file, a PMC DAG or a WfFormat trace.")]
Targets = Annotated[str, typer.Argument(metavar="TARGETS", help=_TARGETS)]
SomeTargets = Annotated[str | None, typer.Argument(metavar="TARGETS", help=f"{_TARGETS} Default: all.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the service's reply as JSON.")]
Full = Annotated[bool, typer.Option("--full", help="Show everything, even if it fills many screens.")]
Workload = Annotated[str, typer.Argument(metavar="WORKLOAD", help=_WORKLOAD)]
SomeWorkload = Annotated[str | None, typer.Argument(metavar="WORKLOAD", help=_WORKLOAD)]
Units = Annotated[
    list[str] | None, typer.Argument(metavar="UNIT...", help="Units, arrays or stages. Default: all.")
]
ShowLogs = Annotated[bool, typer.Option("--logs", help="Print each unit's standard output when it ends.")]
Timeout = Annotated[float | None, time_option("Exit 124 after this long, such as 30s.")]


def connect() -> "Client":
    from pilotage.sdk.client import Client

    try:
        return Client()
    except Invalid as error:
        fail(str(error), BAD_USAGE)


def opened(
    workload: str, units: list[str] | None = None, *, must_advance: bool = False
) -> AbstractContextManager["Handle"]:
    from pilotage.cli.finding import find

    return find(workload, units, must_advance)


def read_workload(path: str) -> "WorkloadFile":
    from pilotage.formats import BadFile, WorkloadFile

    try:
        return WorkloadFile.read(path)
    except BadFile as error:
        fail(str(error), BAD_USAGE)
