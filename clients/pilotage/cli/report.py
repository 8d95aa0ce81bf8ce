"""`pilotage report`: a workload as one HTML page, or as CSV."""

import csv
import io
import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pilotage.cli.common import Workload, opened
from pilotage.cli.output import BAD_USAGE, fail, print_json, say
from pilotage.protocol.text import printable

if TYPE_CHECKING:
    from pilotage.protocol.units import UnitInfo

_COLUMNS: tuple[str, ...] = ("name", "state", "exit_code", "signal", "attempts", "host", "pilot")
_COLUMNS += ("started", "ended", "seconds", "reason")
# Where lists are separated by semicolons, a spreadsheet starts a cell after one too.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def report(
    workload: Workload,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: workload-ID.html; - prints it."),
    ] = None,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="A row for each unit, printed unless there is a FILE.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the timeline as JSON instead.")] = False,
) -> None:
    """Write a workload's report, as one HTML page or as CSV.

    The page has the timeline, utilisation, and slowest and failed units. A FILE that ends in .csv gets CSV.
    """
    if as_json and (as_csv or output):
        fail("--json goes with neither --csv nor --output", BAD_USAGE)
    with opened(workload) as handle:
        if as_json:
            print_json(handle.timeline())
            return
        if as_csv or (output and output.suffix.lower() == ".csv"):
            content, output = _table(handle.units()), output or Path("-")
        else:
            content, output = handle.report(), output or Path(f"workload-{handle.id}.html")
    if output == Path("-"):
        sys.stdout.buffer.write(content.encode())
        return
    try:
        # Excel reads accents rightly only after a byte order mark.
        output.write_bytes(content.encode("utf-8" if content.isascii() else "utf-8-sig"))
    except OSError as error:
        fail(f"cannot write {output}: {error.strerror}", BAD_USAGE)
    say(f"Wrote {output}")


def _table(units: Iterable["UnitInfo"]) -> str:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(_COLUMNS)
    for unit in units:
        started, ended = unit["started"], unit["ended"]
        seconds = round(ended - started, 6) if started and ended else None
        row = {**unit, "started": _moment(started), "ended": _moment(ended), "seconds": seconds}
        writer.writerow(_inert(row[column]) for column in _COLUMNS)
    return text.getvalue()


def _moment(seconds: float | None) -> str | None:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds") if seconds else None


def _inert(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return _FORMULA.sub(r"\1'", printable(cell)) if isinstance(cell, str) else cell
