"""Commands that show, wait for and change workloads."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from pilotage.cli.common import (
    AsJson,
    Full,
    ShowLogs,
    SomeWorkload,
    Timeout,
    Units,
    Workload,
    connect,
    opened,
)
from pilotage.cli.output import (
    BAD_USAGE,
    Cell,
    duration,
    fail,
    local_time,
    print_json,
    print_reply,
    print_table,
    say,
    warn,
)
from pilotage.cli.watch import Watch, keep_showing
from pilotage.protocol.limits import MAX_PAGE
from pilotage.protocol.text import counted
from pilotage.protocol.units import UnitInfo, UnitState

if TYPE_CHECKING:
    from pilotage.sdk.client import Client
    from pilotage.sdk.handles import Handle

_ROWS = 20
_MOST_TELLING: list[list[UnitState]] = [
    ["failed"],
    ["staging_in", "running", "staging_out"],
    ["placed", "ready"],
    ["waiting"],
    ["canceled"],
    ["done"],
]


def status(
    workload: SomeWorkload = None,
    units: Units = None,
    state: Annotated[UnitState | None, typer.Option(metavar="NAME", help="Only units in this state.")] = None,
    watch: Watch = False,
    full: Full = False,
    as_json: AsJson = False,
) -> None:
    """List the workloads, or show the units of one. --watch on one ends when it does."""
    if workload is None and state:
        fail("--state needs a workload", BAD_USAGE)
    with ExitStack() as stack:
        show: Callable[[], bool | None]
        if workload is None:
            show = partial(_list_workloads, stack.enter_context(connect()), full, as_json)
        else:
            handle = stack.enter_context(opened(workload, units))
            show = partial(_show_workload, handle, bool(units), state, full, as_json)
        keep_showing(show, as_json=as_json) if watch else show()


def _show_workload(
    handle: "Handle", is_part: bool, state: UnitState | None, full: bool, as_json: bool
) -> bool:
    """Returns whether it has ended."""
    from pilotage.sdk.outcomes import summary

    info = handle.info()
    if as_json:
        print_json({"units": handle.units(state), "next": None} if is_part or state or full else info)
        return info["state"] != "active"
    shown = handle.units(state) if full else _most_telling(handle, state)
    is_open = ", open" if info["open"] else ""
    say(f"Workload {info['id']} ({info['name']}) is {info['state']}{is_open}: {summary(info['counts'])}")
    headings = ["UNIT", "STATE", "HOST", "TIME", "ATTEMPTS", "REASON"]
    print_table(headings, map(_unit_row, shown if full else shown[:_ROWS]), empty="No units.")
    if not full and len(shown) > _ROWS:
        warn("there are more units; --full shows all, and `pilotage explain` sums them up")
    return info["state"] != "active"


def _most_telling(handle: "Handle", state: UnitState | None) -> list[UnitInfo]:
    """One more than fits the screen, at most. If some must be left out, failures come first."""
    units = handle.units(state, limit=_ROWS + 1)
    if len(units) > _ROWS and not state:
        units = []
        for states in _MOST_TELLING:
            units += handle.units(states, limit=_ROWS + 1 - len(units))
    return units


def _unit_row(unit: UnitInfo) -> list[Cell]:
    spent = duration((unit["ended"] or time.time()) - unit["started"]) if unit["started"] else ""
    attempts = str(unit["attempts"]) if unit["attempts"] > 1 else ""
    return [unit["name"], unit["state"], unit["host"] or "", spent, attempts, unit["reason"] or ""]


def _list_workloads(client: "Client", full: bool, as_json: bool) -> None:
    from pilotage.sdk.outcomes import summary

    page = client.workloads(limit=MAX_PAGE if full else None if as_json else _ROWS)
    if as_json:
        print_json(page)
        return
    rows = [
        [str(w["id"]), w["name"], w["owner"], w["state"], local_time(w["submitted"]), summary(w["counts"])]
        for w in page["workloads"]
    ]
    empty = "No workloads. Try: pilotage submit -- hostname"
    print_table(["ID", "NAME", "OWNER", "STATE", "SUBMITTED", "UNITS"], rows, empty=empty, full=full)
    if page["next"] is not None:
        warn("there are older workloads; --full shows them")


def wait(
    workload: Workload,
    units: Units = None,
    state: Annotated[
        UnitState | None, typer.Option(metavar="NAME", help="Only until they reach it, such as running.")
    ] = None,
    timeout: Timeout = None,
    logs: ShowLogs = False,
    as_json: AsJson = False,
) -> None:
    """Wait for units to end. Exits 1 if any failed or was canceled, and 124 on a timeout."""
    from pilotage.cli.progress import conclude, follow
    from pilotage.sdk.workloads import Scope

    with opened(workload, units, must_advance=timeout != 0) as handle:
        if not units:  # what is added from now on is not waited for
            handle.scope = Scope(handle.id, numbers=range(sum(handle.info()["counts"].values())))
        waited = follow(handle, workload, until=state, timeout=timeout, logs=logs and not as_json)
    conclude(waited, timeout, as_json)


def explain(workload: Workload, units: Units = None, as_json: AsJson = False) -> None:
    """Say why units are not running, or why they failed."""
    from pilotage.cli.progress import print_causes

    with opened(workload, units) as handle:
        explanation = handle.explain()
        if as_json:
            print_json(explanation)
        else:
            print_causes(handle, explanation["causes"])


def cancel(workload: Workload, units: Units = None, as_json: AsJson = False) -> None:
    """Stop units, and those that depend on them."""
    with opened(workload, units) as handle:
        reply = handle.cancel()
    count = reply["units"]
    print_reply(
        reply, f"Canceled {counted(count, 'unit')}" if count else "Nothing was left to cancel.", as_json
    )


def retry(workload: Workload, units: Units = None, as_json: AsJson = False) -> None:
    """Run failed and canceled units again."""
    with opened(workload, units) as handle:
        reply = handle.retry()
    count = reply["units"]
    print_reply(
        reply, f"Retrying {counted(count, 'unit')}" if count else "None failed or was canceled.", as_json
    )


def close(workload: Workload, as_json: AsJson = False) -> None:
    """Let an open workload end: no more units will be added."""
    with opened(workload) as handle:
        reply = handle.close()
    print_reply(reply, f"Closed workload {reply['id']} ({reply['name']})", as_json)


def delete(workload: Workload, as_json: AsJson = False) -> None:
    """Forget a workload that has ended, and free its output."""
    with opened(workload) as handle:
        reply = handle.delete()
    print_reply(reply, f"Deleted workload {reply['id']} ({reply['name']})", as_json)
