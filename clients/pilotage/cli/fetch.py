"""`pilotage fetch`, and the bar that shows files on their way."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pilotage.cli.common import AsJson, Units, Workload, opened
from pilotage.cli.output import REFUSED, fail, print_json, say, warn
from pilotage.protocol.problems import Conflict
from pilotage.protocol.text import counted

if TYPE_CHECKING:
    from pilotage.sdk.calls import OnProgress
    from pilotage.sdk.workloads import Fetched

_QUIET_SECONDS = 0.3  # what is quicker than this needs no bar
_FILES_NAMED = 5

To = Annotated[
    Path, typer.Option(metavar="FOLDER", help="Where the outputs go. Default: here.", show_default=False)
]
Force = Annotated[bool, typer.Option("--force", help="Let outputs overwrite files that differ.")]


def fetch(
    workload: Workload,
    units: Units = None,
    to: To = Path(),
    force: Force = False,
    by_unit: Annotated[bool, typer.Option("--by-unit", help="Give every unit a folder of its own.")] = False,
    as_json: AsJson = False,
) -> None:
    """Copy units' outputs into a folder. A path that several units have goes under each unit's name."""
    from pilotage.protocol.units import FINAL_STATES

    with opened(workload, units) as handle:
        causes = handle.explain()["causes"]
        try:
            with transfer_bar() as progress:
                fetched = handle.fetch(to, force=force, by_unit=by_unit, progress=progress)
        except Conflict as error:
            fail(f"{error}; {way_out(error)}", REFUSED)
    if as_json:
        print_json({"outputs": fetched, "next": None})
    else:
        say(sentence_about(fetched))
    if unfinished := sum(cause["count"] for cause in causes if cause["state"] not in FINAL_STATES):
        warn(f"{counted(unfinished, 'unit')} had not ended, so more may come")


def way_out(conflict: Conflict) -> str:
    return "choose another folder with --to" + ", or use --force" * ("would overwrite" in str(conflict))


def sentence_about(fetched: "list[Fetched]") -> str:
    written = [file["to"] for file in fetched if file["written"]]
    kept = f"{counted(len(fetched) - len(written), 'file')} up to date already"
    if not written:
        return f"Nothing to fetch: {kept if fetched else 'there are no outputs'}"
    names = ", ".join(written[:_FILES_NAMED]) + ", ..." * (len(written) > _FILES_NAMED)
    return f"Fetched {counted(len(written), 'file')}: {names}" + f" ({kept})" * (len(written) < len(fetched))


@contextmanager
def transfer_bar() -> "Iterator[OnProgress | None]":
    """On a terminal, what to give the SDK as `progress`."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(24), progress.DownloadColumn(), progress.TransferSpeedColumn()
    bar = progress.Progress(*columns, "{task.description}", console=Console(stderr=True), transient=True)
    task, since = bar.add_task(""), time.monotonic()

    def show(activity: str, done: int, total: int) -> None:
        if activity != bar.tasks[0].description:
            bar.reset(task, description=activity)
        bar.update(task, completed=done, total=total)
        if not bar.live.is_started and time.monotonic() - since > _QUIET_SECONDS:
            stack.enter_context(bar)

    with ExitStack() as stack:
        yield show
