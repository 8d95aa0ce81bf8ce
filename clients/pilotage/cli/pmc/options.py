"""PMC's flags. argparse reads them as its `getopt_long` does, abbreviations included."""

import math
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NoReturn

from pilotage.cli.output import REFUSED, fail, warn
from pilotage.protocol import limits
from pilotage.protocol.text import quoted


class Options(Namespace):
    dag: Path
    verbose: int
    quiet: int
    version: bool
    stdout: str
    stderr: str
    rescue: Path | None
    skip_rescue: bool
    max_failures: int
    tries: int
    nolock: bool
    host_script: str | None
    host_memory: int | None
    host_cpus: int | None
    strict_limits: bool
    max_wall_time: float | None
    per_task_stdio: bool
    jobstate_log: bool
    monitord_hack: bool
    no_resource_log: bool
    keep_affinity: bool
    set_affinity: bool
    no_sleep_on_recv: bool
    maxfds: int | None

    def beside_dag(self, suffix: str) -> Path:
        return Path(f"{self.dag}.{suffix}")

    def tell(self, text: str, *, is_detail: bool = False) -> None:
        if self.verbose - self.quiet >= is_detail:
            warn(text)


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        fail(f"{message}; see: pilotage pmc --help", REFUSED)


def parse(arguments: list[str]) -> Options:
    parser = _parser()
    options = parser.parse_args(arguments, Options())
    if options.version:
        from importlib.metadata import version

        print(f"pilotage {version('pilotage')}")
        parser.exit()
    if not options.dag:
        parser.error("DAGFILE is missing")
    if options.set_affinity and options.host_cpus:
        parser.error("--set-affinity pins tasks to real CPUs, so it cannot go with --host-cpus")
    options.per_task_stdio |= options.monitord_hack
    return options


def _parser() -> ArgumentParser:
    parser = _Parser(
        prog="pilotage pmc",
        usage="[mpiexec -n N | srun] pilotage pmc [OPTIONS] DAGFILE",
        description="Run a DAG of pegasus-mpi-cluster. Exits 0 if every task is done, and else 1.",
    )
    add, flag = parser.add_argument, partial(parser.add_argument, action="store_true")

    def add_for_hosts(name: str, metavar: str, read: Callable[[str], object], help: str) -> None:
        variable = f"PMC_{name.upper().replace('-', '_')}"
        default = os.environ.get(variable) or None
        add(f"--{name}", metavar=metavar, type=read, default=default, help=f"{help} (or set {variable})")

    add("dag", metavar="DAGFILE", type=Path, nargs="?", help="TASK and EDGE lines")
    flag("-V", "--version", help="show the version")
    add("-v", "--verbose", action="count", default=0, help="also tell of each task that is done")
    add("-q", "--quiet", action="count", default=0, help="tell only why the run was cut short")
    add("-o", "--stdout", metavar="PATH", default="stdout", help="for the tasks' merged standard output")
    add("-e", "--stderr", metavar="PATH", default="stderr", help="for their standard error")
    flag("--per-task-stdio", help="write NAME.out.000 and NAME.err.000 beside the DAG, and merge nothing")
    add("-r", "--rescue", metavar="PATH", type=Path, help="lists what is done (default: DAGFILE.rescue)")
    flag("-s", "--skip-rescue", help="run every task, whatever the rescue file says")
    flag("-n", "--nolock", help="do not lock DAGFILE")
    tries, failures = _whole(1, limits.MAX_RETRIES + 1), _whole(0, limits.MAX_UNITS)
    add("-t", "--tries", metavar="N", type=tries, default=1, help="attempts of a task that does not say")
    add("-m", "--max-failures", metavar="N", type=failures, default=0, help="start no more after N fail")
    add_for_hosts("max-wall-time", "MINUTES", _minutes, "stop all tasks after this long")
    add_for_hosts("host-cpus", "N", _whole(0, limits.MAX_DEVICES), "of each host; default: all allowed")
    add_for_hosts("host-memory", "MB", _whole(0, 2**40), "of each host; default: all allowed")
    add_for_hosts("host-script", "PATH", str, "run it on each host before any task")
    flag("--strict-limits", help="hold each task to its -m")
    flag("--keep-affinity", help="let tasks use only the CPUs that this command was bound to")
    flag("--set-affinity", help="pin each task that has several CPUs")
    flag("--jobstate-log", help="append events to jobstate.log beside the DAG")
    flag("--monitord-hack", help="write DAGFILE.dagman.out; implies --per-task-stdio")
    flag("--no-resource-log", help="do not append to DAGFILE.resource")
    flag("--no-sleep-on-recv", help="has no effect")
    add("--maxfds", metavar="N", type=int, help="has no effect")
    return parser


def _whole(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (text.strip().isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise ArgumentTypeError(f"it takes a whole number from {least} to {most:,}, not {quoted(text)}")
        return int(text)

    return read


def _minutes(text: str) -> float:
    try:
        minutes = float(text)
    except ValueError:
        minutes = math.nan
    if not 0 <= minutes <= 1e7:
        raise ArgumentTypeError(f"it takes a number of minutes, such as 0.5 or 90, not {quoted(text)}")
    return minutes
