"""`pilotage serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pilotage.cli.matchmaking import PostJobRank, PreJobRank, checked_ranks
from pilotage.cli.output import BAD_USAGE, fail


def serve(
    db: Annotated[
        str | None,
        Option(metavar="URL", help="postgresql://USER@HOST/NAME. Default: SQLite in PILOTAGE_HOME."),
    ] = None,
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Default: 127.0.0.1:8460. Off loopback it speaks TLS.")
    ] = None,
    advertise: Annotated[str | None, Option(metavar="URL", help="The URL that others should use.")] = None,
    inventory: Annotated[
        Path | None, Option(metavar="FILE", help="An R file that seeds an empty store.")
    ] = None,
    tls_cert: Annotated[Path | None, Option(metavar="FILE", help="Default: one of its own making.")] = None,
    tls_key: Annotated[Path | None, Option(metavar="FILE", help="The key of --tls-cert.")] = None,
    tls_names: Annotated[
        str | None, Option(metavar="HOST,...", help="More names for the certificate of its own making.")
    ] = None,
    behind_proxy: Annotated[bool, Option("--behind-proxy", help="A proxy in front does the TLS.")] = False,
    blobs: Annotated[
        str | None,
        Option(metavar="URL", help="A folder, or an fsspec URL, for files. Default: in PILOTAGE_HOME."),
    ] = None,
    lost_after: Annotated[
        str | None,
        Option(metavar="TIME", help="Give up a silent agent's units after this long. Default: 5m."),
    ] = None,
    forget_after: Annotated[
        str | None,
        Option(
            metavar="TIME", help="Delete finished workloads, and their results, at this age. Default: never."
        ),
    ] = None,
    pre_job_rank: PreJobRank = None,
    post_job_rank: PostJobRank = None,
) -> None:
    """Run the service. Each option can also be set as PILOTAGE_<NAME>."""
    given = {name: value for name, value in locals().items() if value}
    checked_ranks(pre_job_rank, post_job_rank)
    from pilotage_service import server

    try:
        server.serve(**given)
    except server.CannotStart as error:
        fail(f"cannot start: {error}", BAD_USAGE)
