"""`pilotage convert`: a workload from one format to another."""

import json
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from pilotage.cli.common import File, time_option
from pilotage.cli.output import BAD_USAGE, fail, warn
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import printable, quoted

if TYPE_CHECKING:
    from pilotage.protocol.workload import WorkloadSpec

_LARGEST_FACTOR = 1e6


def _factor(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (factor := float(text)) <= _LARGEST_FACTOR:
            return factor
    raise typer.BadParameter(f"a factor is a number from 0 to {_LARGEST_FACTOR:,.0f}, not {quoted(text)}")


def _scale(what: str) -> Any:
    return typer.Option(parser=_factor, metavar="FACTOR", help=f"Multiply a trace's {what}. Default: 1.")


def convert(
    file: File,
    to: Annotated[Literal["json", "pmc"], typer.Option(metavar="json|pmc", help="What to print.")] = "json",
    walltime: Annotated[
        float | None,
        time_option("Also give PMC's command line for a job this long."),
    ] = None,
    cluster: Annotated[
        str | None,
        typer.Option(
            metavar="RULE", help="Label clusters: by level with size=N, count=N or runtime=TIME; or whole."
        ),
    ] = None,
    time_scale: Annotated[float | None, _scale("runtimes")] = None,
    size_scale: Annotated[float | None, _scale("file sizes")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --to json.")] = False,
) -> None:
    """Print a workload as JSON or as a PMC DAG. It needs no service.

    What pegasus-mpi-cluster (PMC) cannot express is refused by name. A WfFormat trace becomes a workload
    that replays it.
    """
    from pilotage.formats import BadFile, WorkloadFile, clustering, pmc_file, pmc_writing
    from pilotage.formats.outline import Outline
    from pilotage.formats.wfformat import Scale

    if as_json and to != "json":
        fail("--json and --to pmc ask for different things", BAD_USAGE)
    if walltime is not None and (to != "pmc" or not walltime):
        fail("--walltime must be more than 0" if to == "pmc" else "--walltime needs --to pmc", BAD_USAGE)
    try:
        rule = None if cluster is None else clustering.rule(cluster)
    except ValueError as error:
        fail(f"--cluster: {error}", BAD_USAGE)
    factors = {key: v for key, v in (("time", time_scale), ("size", size_scale)) if v is not None}
    try:
        source = WorkloadFile.read(file, scale=Scale(**factors) if factors else None)
    except BadFile as error:
        fail(str(error), BAD_USAGE)

    try:
        workload = clustering.clustered(source.workload, rule) if rule else source.workload
        if to == "pmc":
            lines = pmc_writing.dag_lines(source.workload)
        else:
            if not rule and source.source.format is not pmc_file:  # whose reader has checked the edges
                Outline(workload.get("units", []))
            lines = _json_lines(workload)
    except Invalid as error:
        fail(str(source.blame(error)), BAD_USAGE)
    if to == "pmc" and any("cluster" in unit for unit in workload.get("units", ())):
        warn("clusters are flattened, since PMC runs the whole DAG in one job")
    if walltime:
        command = pmc_writing.command_line(walltime, printable(f"{source.path.stem}.dag"))
        lines.insert(0, f"# {command}")
        warn(f"in the job, run: mpiexec {command}")
    if sys.stdout.isatty():
        lines = list(map(printable, lines))
    sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)  # UTF-8, whatever the locale


def _json_lines(workload: "WorkloadSpec") -> list[str]:
    """A unit a line."""
    head = json.dumps({**{key: value for key, value in workload.items() if key != "units"}, "units": []})
    lines = [head.removesuffix("]}"), *(f"  {json.dumps(unit)}," for unit in workload.get("units", ())), "]}"]
    lines[-2] = lines[-2].removesuffix(",")
    return lines
