"""`pilotage simulate`: how a workload would run, under one policy or several."""

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pilotage.cli.common import File, count_option, mebibytes, read_workload, time_option
from pilotage.cli.matchmaking import checked, node_attributes
from pilotage.cli.output import BAD_USAGE, REFUSED, Cell, duration, fail, print_json, print_table, say, warn
from pilotage.protocol.limits import MAX_NODES
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import counted

if TYPE_CHECKING:
    from pilotage.protocol.resources import Resources
    from pilotage_service.simulation import Figures

_MOST_POLICIES = 16
_MOST_CAUSES = 10
_HEADINGS = ("MAKESPAN", "UTILISATION", "MEAN WAIT", "STAGED IN", "STAGED OUT", "CACHE HITS")


def _size(help: str) -> Any:
    return Option(metavar="SIZE", help=help)


def _ranks(default: str) -> Any:
    return Option(metavar="EXPR", help=f"Repeat it to compare several. Default: {default}.")


def simulate(
    file: File,
    inventory: Annotated[Path | None, Option(metavar="R", help="The nodes, as an R file.")] = None,
    nodes: Annotated[
        int | None, count_option("Or this many equal nodes. Default: 1.", most=MAX_NODES)
    ] = None,
    cores: Annotated[int | None, count_option("Of each of those.")] = None,
    gpus: Annotated[int | None, count_option("Of each of those.", least=0)] = None,
    memory: Annotated[str | None, _size("Of each node. Default: plenty.")] = None,
    attribute: Annotated[
        list[str] | None, Option(metavar="NAME=EXPR", help="Goes into each node's ad. May be repeated.")
    ] = None,
    cache_size: Annotated[str | None, _size("Of each node. Default: 10G.")] = None,
    bandwidth: Annotated[str | None, _size("Of each node, a second, each way. Default: 1G.")] = None,
    service_bandwidth: Annotated[str | None, _size("That all nodes share. Default: no limit.")] = None,
    runtime: Annotated[float | None, time_option("For units that give none. Default: 10m.")] = None,
    pre_job_rank: Annotated[list[str] | None, _ranks("0")] = None,
    post_job_rank: Annotated[list[str] | None, _ranks("CachedBytes")] = None,
    svg: Annotated[Path | None, Option(metavar="FILE", help="Draw a timeline of each policy.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Run a workload through the real scheduler, on a virtual clock. It needs no service.

    Each pre-job rank is tried with each post-job rank. Exits 1 if a unit would not get done.
    """
    from pilotage.planning import ASSUMED_RUNTIME
    from pilotage.sdk.calls import given
    from pilotage_service.simulation import Platform, Scenario, draw

    if runtime == 0:
        fail("--runtime must be more than 0", BAD_USAGE)
    policies, runtime = _policies(pre_job_rank or [], post_job_rank or []), runtime or ASSUMED_RUNTIME
    options: dict[str, Any] = given(
        memory=mebibytes("--memory", memory),
        attributes=node_attributes(attribute),
        cache_size=_bytes("--cache-size", cache_size, may_be_zero=True),
        bandwidth=_bytes("--bandwidth", bandwidth),
        service_bandwidth=_bytes("--service-bandwidth", service_bandwidth),
    )
    platform, source = Platform(_resources(inventory, nodes, cores, gpus), **options), read_workload(file)
    try:
        scenario = Scenario(source.workload, platform, runtime)
        outcomes = [scenario.run(*policy) for policy in policies]
    except Invalid as error:
        fail(str(source.blame(error)), BAD_USAGE)

    figures = [outcome.figures for outcome in outcomes]
    if as_json:
        print_json({"policies": figures})
    else:
        _print(figures, platform.resources, runtime)
    if svg:
        panels = [(_name(each.figures), _summary(each.figures), each) for each in outcomes]
        try:
            svg.write_text(draw(source.workload["name"], platform.resources, panels), encoding="utf-8")
        except OSError as error:
            fail(f"cannot write {svg}: {error.strerror}", REFUSED)
    if short := next((each for each in figures if each["not_done"]), None):
        _explain(short)


def _policies(pre: list[str], post: list[str]) -> list[tuple[str | None, str | None]]:
    for option, texts in (("--pre-job-rank", pre), ("--post-job-rank", post)):
        for text in texts:
            checked(option, text)
    if (count := max(1, len(pre)) * max(1, len(post))) > _MOST_POLICIES:
        fail(f"these ranks make {count:,} policies, and at most {_MOST_POLICIES} can be compared", BAD_USAGE)
    default: list[str | None] = [None]
    return list(product(pre or default, post or default))


def _bytes(option: str, size: str | None, *, may_be_zero: bool = False) -> int | None:
    count = mebibytes(option, size, may_be_zero=may_be_zero)
    return count and count * 2**20


def _resources(inventory: Path | None, nodes: int | None, cores: int | None, gpus: int | None) -> "Resources":
    from pilotage.cli.declaring import read_r, with_hosts
    from pilotage.protocol.resources import Resources

    if not inventory and cores:
        hosts = [f"node{number + 1}" for number in range(nodes or 1)]
        return with_hosts(Resources(), hosts, cores, gpus or 0, [], 0, replace=True)
    if not inventory or (nodes, cores, gpus) != (None, None, None):
        fail("give the nodes either with --inventory R, or with --nodes N --cores N", BAD_USAGE)
    try:
        resources = read_r(inventory.read_bytes())[1]
    except OSError as error:
        fail(f"cannot read {inventory}: {error.strerror}", BAD_USAGE)
    except ValueError as error:
        fail(f"{inventory} is not a valid R: {error}", BAD_USAGE)
    if not any(kind.cores for kind in resources.hardware):
        fail(f"{inventory} has no node with a core", BAD_USAGE)
    return resources


def _print(figures: list["Figures"], resources: "Resources", runtime: float) -> None:
    cores = sum(len(kind.cores) * len(ranks) for kind, ranks in resources.hardware.items())
    units, assumed = counted(figures[0]["units"], "unit"), figures[0]["assumed"]
    say(f"{units} on {counted(len(resources.hosts), 'node')} with {counted(cores, 'core')}")
    if assumed:
        say(f"Assumed: {duration(runtime)} for {counted(assumed, 'unit')} without a runtime (see --runtime)")
    say("")
    rows: list[list[Cell]] = [
        [
            *(each["pre_job_rank"], each["post_job_rank"], each["done"]),
            *(cell and cell.rjust(len(name)) for name, cell in zip(_HEADINGS, _cells(each), strict=True)),
        ]
        for each in figures
    ]
    print_table(["PRE-JOB RANK", "POST-JOB RANK", "DONE", *_HEADINGS], rows, empty="")


def _cells(figures: "Figures") -> list[str]:
    """What does not apply is blank."""
    hits = figures["cache_hit_rate"]
    return [
        duration(figures["makespan"]),
        f"{figures['utilisation']:.1%}",
        duration(figures["mean_wait"]),
        "" if hits is None else _amount(figures["bytes_in"]),
        _amount(figures["bytes_out"]) if figures["bytes_out"] else "",
        "" if hits is None else f"{hits:.1%}",
    ]


def _amount(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:,.2f} TiB"


def _name(figures: "Figures") -> str:
    return f"pre-job rank {figures['pre_job_rank']}, post-job rank {figures['post_job_rank']}"


def _summary(figures: "Figures") -> str:
    cells = zip(_HEADINGS, _cells(figures), strict=True)
    return ", ".join(f"{name.lower()} {cell}" for name, cell in cells if cell)


def _explain(figures: "Figures") -> None:
    """Those that wait for others come last, since they are not the cause."""
    causes = sorted(figures["not_done"], key=lambda cause: cause["state"] in ("waiting", "canceled"))
    fates = {"failed": "would fail", "canceled": "would be canceled"}
    for cause in causes[:_MOST_CAUSES]:
        names = ", ".join(cause["examples"]) + ", ..." * (cause["count"] > len(cause["examples"]))
        fate = fates.get(cause["state"], "can never run")
        warn(f"{counted(cause['count'], 'unit')} ({names}) {fate}: {cause['reason']}")
        for detail in cause["details"] if cause["state"] == "ready" else ():
            warn(f"  {detail}")
    left = figures["units"] - figures["done"]
    fail(f"the figures are incomplete: {left:,} of {counted(figures['units'], 'unit')} not done", REFUSED)
