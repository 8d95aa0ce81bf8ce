"""`pilotage pilot`, `pilots` and `sites`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from pilotage.cli.common import AsJson, Full, connect, time_option
from pilotage.cli.output import Cell, clock, local_time, print_json, print_reply, print_table, say
from pilotage.protocol.text import counted

if TYPE_CHECKING:
    from pilotage.protocol.pilots import PilotInfo, PilotShape, SiteInfo

pilot_app = typer.Typer(help="Start and cancel pilots.", no_args_is_help=True)
sites_app = typer.Typer()


@pilot_app.command()
def start(
    site: Annotated[str, Option(metavar="NAME", help="Its defaults fill in what is left out.")],
    nodes: Annotated[int | None, Option(metavar="N", min=1)] = None,
    cores: Annotated[int | None, Option(metavar="N", min=1, help="For each node.")] = None,
    gpus: Annotated[int | None, Option(metavar="N", min=0, help="For each node.")] = None,
    walltime: Annotated[float | None, time_option("Such as 2h.")] = None,
    queue: Annotated[str | None, Option(metavar="NAME")] = None,
    account: Annotated[str | None, Option(metavar="NAME")] = None,
    idle_timeout: Annotated[float | None, time_option("End it after this long with no unit.")] = None,
    as_json: AsJson = False,
) -> None:
    """Request a pilot."""
    with connect() as client:
        pilot = client.start_pilot(
            site,
            nodes=nodes,
            cores=cores,
            gpus=gpus,
            walltime=walltime,
            queue=queue,
            account=account,
            idle_timeout=idle_timeout,
        )
    print_reply(pilot, f"{_headline(pilot)} ({_size(pilot)} for {clock(pilot['walltime'])})", as_json)


@pilot_app.command()
def cancel(id: Annotated[int, Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """End a pilot. Its running units run again elsewhere."""
    with connect() as client:
        pilot = client.cancel_pilot(id)
    print_reply(pilot, _headline(pilot), as_json)


def pilots(
    id: Annotated[int | None, Argument(metavar="ID", help="Show this one, with its stderr.")] = None,
    site: Annotated[str | None, Option(metavar="NAME", help="Only this site's.")] = None,
    full: Full = False,
    as_json: AsJson = False,
) -> None:
    """Show pilots, the live ones first."""
    with connect() as client:
        found = client.pilots(site=site) if id is None else [client.pilot(id)]
    if as_json:
        print_json({"pilots": found, "next": None} if id is None else found[0])
    elif id is not None:
        _show(found[0])
    else:
        headings = ["ID", "SITE", "STATE", "SIZE", "WALLTIME", "LEFT", "JOB", "RANKS", "REASON"]
        rows = map(_row, sorted(found, key=lambda pilot: pilot["ended"] is not None))
        print_table(headings, rows, empty="No pilots.", full=full)


@sites_app.callback(invoke_without_command=True)
def sites(context: typer.Context, as_json: AsJson = False) -> None:
    """Show sites, or resume a paused one."""
    if context.invoked_subcommand:
        return
    with connect() as client:
        found = client.sites()
    if as_json:
        print_json({"sites": found})
        return
    headings = ["NAME", "STATE", "LAUNCHER", "SIZE", "WALLTIME", "MAX PILOTS", "REASON"]
    print_table(headings, map(_site_row, found), empty="No sites. Start one with `pilotage site`.")


@sites_app.command()
def resume(name: Annotated[str, Argument(metavar="NAME")], as_json: AsJson = False) -> None:
    """Let a site start pilots again, after three failed starts paused it."""
    with connect() as client:
        site = client.resume_site(name)
    print_reply(site, f"The site {site['name']} may start pilots again", as_json)


def _headline(pilot: "PilotInfo") -> str:
    headline = f"Pilot {pilot['id']} at {pilot['site']} is {pilot['state']}"
    return f"{headline}: {pilot['reason']}" if pilot["reason"] else headline


def _show(pilot: "PilotInfo") -> None:
    say(_headline(pilot))
    times = {"requested": pilot["requested"], "started": pilot["started"], "ended": pilot["ended"]}
    facts = {
        "size": _size(pilot),
        "walltime": clock(pilot["walltime"]),
        "time left": _time_left(pilot),
        "queue": pilot["queue"],
        "account": pilot["account"],
        "owner": pilot["owner"],
        "job": pilot["job"],
        "ranks": pilot["ranks"],
        **{label: local_time(when) for label, when in times.items() if when},
    }
    for label, fact in facts.items():
        if fact:
            say(f"  {label:<10} {fact}")
    if pilot["stderr"]:
        say("Its standard error ends:")
        for line in pilot["stderr"].splitlines():
            say(f"  {line}")


def _row(pilot: "PilotInfo") -> list[Cell]:
    times = [clock(pilot["walltime"]), _time_left(pilot)]
    job, reason = pilot["job"] or "", pilot["reason"] or ""
    return [pilot["id"], pilot["site"], pilot["state"], _size(pilot), *times, job, pilot["ranks"], reason]


def _site_row(site: "SiteInfo") -> list[Cell]:
    state = "away" if not site["connected"] else "paused" if site["paused"] else "connected"
    shape = [_size(site["defaults"]), clock(site["defaults"]["walltime"])]
    return [site["name"], state, site["launcher"], *shape, site["max_pilots"] or "", site["paused"] or ""]


def _size(shape: "PilotShape") -> str:
    gpus = f" + {counted(shape['gpus'], 'GPU')}" if shape["gpus"] else ""
    return f"{shape['nodes']:,} x {counted(shape['cores'], 'core')}{gpus}"


def _time_left(pilot: "PilotInfo") -> str:
    return clock(pilot["expires"] - time.time()) if pilot["state"] == "active" and pilot["expires"] else ""
