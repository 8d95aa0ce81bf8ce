"""The arguments that commands share, and their way to the service."""

from typing import TYPE_CHECKING, Annotated

import typer

from pilotage.cli.output import BAD_USAGE, fail
from pilotage.protocol.problems import Invalid

if TYPE_CHECKING:
    from pilotage.sdk.client import Client

_TARGETS = "Hosts such as 'node[1-4],gpu7', or ranks such as 0-3,7."

Targets = Annotated[str, typer.Argument(metavar="TARGETS", help=_TARGETS)]
SomeTargets = Annotated[str | None, typer.Argument(metavar="TARGETS", help=f"{_TARGETS} Default: all.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the service's reply as JSON.")]
Full = Annotated[bool, typer.Option("--full", help="Show everything, even if it fills many screens.")]


def connect() -> "Client":
    from pilotage.sdk.client import Client

    try:
        return Client()
    except Invalid as error:
        fail(str(error), BAD_USAGE)
