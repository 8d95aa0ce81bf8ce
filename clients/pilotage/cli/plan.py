"""`pilotage plan`: the pilots that a workload file needs."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from pilotage.cli.common import (
    AsJson,
    File,
    Full,
    connect,
    count_option,
    mebibytes,
    read_workload,
    time_option,
)
from pilotage.cli.output import BAD_USAGE, REFUSED, Cell, duration, fail, print_json, print_table, say, warn
from pilotage.protocol.limits import MAX_NODES
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import counted, quoted

if TYPE_CHECKING:
    from pilotage.planning import Limits, Plan
    from pilotage.protocol.pilots import SiteInfo

_PILOTS = 10  # at once, unless the site or the user says otherwise


def plan(
    file: File,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take the limits from it. Default: the only site.")
    ] = None,
    nodes: Annotated[int | None, count_option("The most in one pilot.", most=MAX_NODES)] = None,
    cores: Annotated[int | None, count_option("Of each node.")] = None,
    gpus: Annotated[int | None, count_option("Of each node.", least=0)] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="Of each node, such as 256G.")] = None,
    walltime: Annotated[float | None, time_option("The longest for one pilot.")] = None,
    max_pilots: Annotated[
        int | None, count_option(f"The most at once. Default: the site's, or {_PILOTS}.")
    ] = None,
    runtime: Annotated[float | None, time_option("For units that give none. Default: 10m.")] = None,
    start: Annotated[bool, typer.Option("--start", help="Request the pilots of the first round.")] = False,
    full: Full = False,
    as_json: AsJson = False,
) -> None:
    """Work out the pilots and core-hours that a workload needs.

    With --cores and --walltime it needs no service. Options replace the site's limits.
    """
    from pilotage import planning
    from pilotage.sdk.calls import given

    if 0 in (walltime, runtime):
        fail(f"--{'walltime' if walltime == 0 else 'runtime'} must be more than 0", BAD_USAGE)
    source, values = read_workload(file), dict[str, Any](nodes=1, pilots=_PILOTS)
    if site or start or not (cores and walltime):
        found = _site(site)
        site = found["name"]
        values |= {key: v for key, v in found["defaults"].items() if key in planning.Limits._fields}
        values |= given(pilots=found["max_pilots"])
    values |= given(nodes=nodes, cores=cores, gpus=gpus, walltime=walltime, pilots=max_pilots)
    limits = planning.Limits(**values, memory=mebibytes("--memory", memory))
    try:
        made = planning.plan(source.workload, limits, runtime)
    except Invalid as error:
        fail(str(source.blame(error)), BAD_USAGE)
    if not as_json:
        _print(made, limits, site, full)
    started = _start(made, site) if site and start else []
    if as_json:
        print_json({**made, "site": site, "started": started})
    elif started:
        say(f"Requested {counted(len(started), 'pilot')} at {site}: {', '.join(map(str, started))}")
    if started and made["pilots"][-1]["round"] > 1:
        warn("later rounds were not requested, since they would idle; a site with max_pilots starts them")


def _site(name: str | None) -> "SiteInfo":
    from pilotage.protocol.problems import Unavailable

    offline = "to plan without a site, give --cores and --walltime"
    try:
        with connect() as client:
            sites = {site["name"]: site for site in client.sites()}
    except Unavailable as error:
        fail(f"{error}; {offline}", REFUSED)
    if name is None and len(sites) == 1:
        [name] = sites
    known = f"the sites are {', '.join(sites)}" if sites else "no site has connected yet"
    if name is None:
        fail(f"name a site with --site ({known}); {offline}", BAD_USAGE)
    return sites.get(name) or fail(f"there is no site {quoted(name)}: {known}", REFUSED)


def _start(made: "Plan", site: str) -> list[int]:
    with connect() as client:
        return [
            client.start_pilot(
                site, nodes=each["nodes"], cores=each["cores"], gpus=each["gpus"], walltime=each["walltime"]
            )["id"]
            for each in made["pilots"]
            if each["round"] == 1
            for _ in range(each["count"])
        ]


def _print(made: "Plan", limits: "Limits", site: str | None, full: bool) -> None:
    from pilotage.planning import core_hours

    path, width = duration(made["critical_path"]), counted(made["width"], "core")
    say(f"{counted(made['units'], 'unit')}, {width} wide, with a critical path of {path}")
    if made["assumed"]:
        each = duration(made["assumed_runtime"])
        say(f"Assumed: {each} for {counted(made['assumed'], 'unit')} without a runtime (see --runtime)")
    size = f"{counted(limits.nodes, 'node')} of {counted(limits.cores, 'core')}"
    size += f" for {duration(limits.walltime)}"
    where = f" at {site}" if site else ""
    say(f"Limits{where}: {counted(limits.pilots, 'pilot')} at once, each up to {size}")
    say("")
    rows: list[list[Cell]] = [
        [
            *(p["round"], p["count"], p["nodes"], p["cores"], str(p["gpus"] or "")),
            *(duration(p["walltime"]), f"{core_hours(p):10,.1f}"),
        ]
        for p in made["pilots"]
    ]
    headings = ["ROUND", "PILOTS", "NODES", "CORES", "GPUS", "WALLTIME", "CORE-HOURS"]
    print_table(headings, rows, empty="No pilots are needed.", full=full)
    say("")
    say(
        f"{made['core_hours']:,.1f} core-hours, of which the units use {made['used_core_hours']:,.1f}. "
        f"It takes about {duration(made['duration'])}, without the wait in the queue."
    )
