"""`pilotage logs`: what units wrote. A pipe gets the very bytes, and a terminal gets them as text."""

import codecs
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from pilotage.cli.common import Units, Workload, opened
from pilotage.cli.output import BAD_USAGE, fail, print_json, say, warn
from pilotage.protocol.text import printable

if TYPE_CHECKING:
    from pilotage.protocol.units import Stream, UnitInfo
    from pilotage.sdk.handles import Handle

_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")  # all but tabs and line ends


def logs(
    workload: Workload,
    units: Units = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the unit ends.")] = False,
    stderr: Annotated[bool, typer.Option("--stderr", help="Standard error, not standard output.")] = False,
    attempt: Annotated[int | None, typer.Option(min=1, metavar="N", help="Default: the latest.")] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each unit's output as a JSON string.")
    ] = False,
) -> None:
    """Print the output of units."""
    stream: Stream = "stderr" if stderr else "stdout"
    if follow and as_json:
        fail("give --follow or --json, not both", BAD_USAGE)
    with opened(workload, units, must_advance=follow) as handle:
        chosen = handle.units(limit=2 if follow else None)
        if follow and len(chosen) != 1:
            fail(f"--follow takes one unit; `pilotage status {workload}` lists them", BAD_USAGE)
        if as_json:
            texts = {u["name"]: _fetch(handle, u, stream, attempt).decode(errors="replace") for u in chosen}
            print_json({stream: texts})
            return
        if len(chosen) == 1 and not chosen[0]["attempts"]:
            warn(f"{chosen[0]['name']} has not started: {chosen[0]['reason']}")
        for unit in chosen:
            if follow:
                _write(handle.follow(unit, stream, attempt=attempt))
            else:
                print_output(handle, unit, stream, attempt, heading=len(chosen) > 1)


def print_output(
    handle: "Handle", unit: "UnitInfo", stream: "Stream", attempt: int | None = None, *, heading: bool
) -> None:
    output = _fetch(handle, unit, stream, attempt)
    if output and heading:
        say(f"==> {unit['name']} <==")
        output = output.removesuffix(b"\n") + b"\n"
    _write([output])
    if unit["overflow"]:
        warn(f"more output of {unit['name']} is on {unit['host']}: {unit['overflow']}")


def _fetch(handle: "Handle", unit: "UnitInfo", stream: "Stream", attempt: int | None) -> bytes:
    read = handle.stdout if stream == "stdout" else handle.stderr
    return read(unit, attempt=attempt) if unit["attempts"] else b""


def _write(chunks: Iterable[bytes]) -> None:
    if sys.stdout.isatty():
        for text in codecs.iterdecode(chunks, "utf-8", "backslashreplace"):
            print(_CONTROLS.sub(lambda control: printable(control[0]), text), end="", flush=True)
    else:
        for chunk in chunks:
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
