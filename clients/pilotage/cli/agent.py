"""`pilotage agent`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pilotage.cli.common import count_option, mebibytes
from pilotage.cli.matchmaking import node_attributes
from pilotage.cli.output import BAD_USAGE, fail
from pilotage.protocol import quantities
from pilotage.protocol.problems import Invalid


def agent(
    host: Annotated[str | None, Option(metavar="NAME", help="Default: this machine's host name.")] = None,
    cores: Annotated[
        int | None,
        count_option("Default: all allowed. With more, none is pinned."),
    ] = None,
    gpus: Annotated[int | None, count_option("Default: all visible.", least=0)] = None,
    memory: Annotated[str | None, Option(metavar="SIZE", help="Such as 64G. Default: all allowed.")] = None,
    attribute: Annotated[
        list[str] | None, Option(metavar="NAME=EXPR", help="Goes into the node's ad. May be repeated.")
    ] = None,
    cache_size: Annotated[str, Option(metavar="SIZE", help="How much of staged inputs to keep.")] = "10G",
    pilot: Annotated[
        Path | None, Option(metavar="FILE", help="Join the pilot that a site described in this file.")
    ] = None,
    lifeline: Annotated[bool, Option("--lifeline", hidden=True)] = False,
    on_cue: Annotated[bool, Option("--on-cue", hidden=True)] = False,
) -> None:
    """Run units on this machine, until SIGTERM or Ctrl-C."""
    import os
    import socket

    from pilotage.agent.machine import discover
    from pilotage.agent.main import Agent
    from pilotage.agent.pilot import PilotFile
    from pilotage.logs import start_logging

    try:
        machine = discover(cores, gpus, mebibytes("--memory", memory))
        attributes = node_attributes(attribute)
        if host is None:
            host = (pilot and os.environ.get("SLURMD_NODENAME")) or socket.gethostname()
        cache_bytes = quantities.mebibytes(cache_size) * 2**20
        made = Agent(host, machine, attributes, cache_bytes, PilotFile.read(pilot) if pilot else None)
    except (Invalid, ValueError) as error:
        fail(str(error), BAD_USAGE)
    start_logging()
    if on_cue and not os.read(0, 1):  # a private service says when it is ready, which beats trying again
        return
    made.run(lifeline)
