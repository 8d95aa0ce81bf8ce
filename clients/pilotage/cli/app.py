"""Gathers the topics' commands into one."""

from typing import Annotated

import typer

from pilotage.cli import (
    acquire,
    convert,
    fetch,
    inventory,
    logs,
    matchmaking,
    nodes,
    pilots,
    plan,
    pmc,
    run,
    submit,
    tokens,
    verbs,
    workloads,
)
from pilotage.cli.agent import agent
from pilotage.cli.dashboard import dashboard
from pilotage.cli.report import report
from pilotage.cli.scheduler import scheduler
from pilotage.cli.serve import serve
from pilotage.cli.simulate import simulate
from pilotage.cli.site import site

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,  # help drawn by Rich takes twice as long to show
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(serve)
app.command()(agent)
app.command()(scheduler)
app.command()(site)
app.command()(dashboard)
app.add_typer(run.app)
app.add_typer(pmc.app)
app.add_typer(submit.app)
app.add_typer(workloads.app)
app.add_typer(logs.app)
app.command()(report)
app.command()(pilots.pilots)
app.add_typer(pilots.pilot_app, name="pilot")
app.add_typer(pilots.sites_app, name="sites")
app.add_typer(fetch.app)
app.add_typer(plan.app)
app.add_typer(convert.app)
app.command()(simulate)
app.add_typer(matchmaking.app)
app.add_typer(nodes.app)
app.add_typer(verbs.app)
app.add_typer(acquire.app)
app.add_typer(inventory.app, name="inventory")
app.add_typer(tokens.app, name="token")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pilotage {version('pilotage')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A durable resource manager for clusters.

    Commands find the service through PILOTAGE_URL, PILOTAGE_TOKEN and PILOTAGE_CA, else through the
    access.json that `pilotage serve` wrote in PILOTAGE_HOME.
    """
