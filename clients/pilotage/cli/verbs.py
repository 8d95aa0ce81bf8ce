"""Commands that change the state of nodes."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from pilotage.cli.common import AsJson, Targets, connect, time_option
from pilotage.cli.output import BAD_USAGE, REFUSED, TIMED_OUT, fail, local_time, print_json, say, warn
from pilotage.protocol.quantities import moment
from pilotage.protocol.text import clipped, counted

if TYPE_CHECKING:
    from pilotage.protocol.nodes import Changed
    from pilotage.sdk.client import Client

_LONGEST_QUERY = 4000  # proxies refuse long URLs
_MOST_HOLDERS = 10
_LATE_SECONDS = 300  # a start that is longer ago is a slip of the date

Reason = Annotated[str | None, typer.Argument(metavar="REASON", help="Why, for others to read.")]
Holder = Annotated[
    str | None, typer.Option(metavar="NAME", help="Whose hold it is. Default: your token's name.")
]
Busy = Annotated[bool | None, typer.Option("--busy/--idle", help="Whether outside work is running there.")]


def drain(
    targets: Targets,
    reason: Reason = None,
    holder: Holder = None,
    update: Annotated[
        bool, typer.Option("--update", help="Replace the reason and end of an earlier hold.")
    ] = False,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start then: '2027-03-01 08:00', 08:00 or +2h.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="End then. 17:00 and +4h count from the start.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return once the nodes are empty.")] = False,
    timeout: Annotated[
        float | None, time_option("With --wait: exit 124 after this long, such as 30s.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Hold nodes: running work finishes, and no more starts."""
    if timeout is not None and not wait:
        fail("--timeout needs --wait", BAD_USAGE)
    start, end = _window(at, until)
    if wait and start:
        fail("--wait cannot be used with a later --at", BAD_USAGE)
    with connect() as client:
        reply = client.drain(targets, reason, holder=holder, update=update, at=start, until=end)
        hint = " To change a hold, add --update." if (reason or end) and not update else ""
        period = "".join(f" {word} {local_time(t)}" for word, t in (("from", start), ("until", end)) if t)
        _report(client, reply, "Will hold" if start else "Held", as_json, hint, period)
        if wait:
            emptied = client.wait_drained(targets, timeout)
            if not emptied["reached"]:
                fail(f"still draining after {timeout:g} s: {_named(client, emptied['draining'])}", TIMED_OUT)


def _window(at: str | None, until: str | None) -> tuple[float | None, float | None]:
    now = time.time()
    try:
        start = moment(at, now) if at else now
        end = moment(until, start) if until else None
    except ValueError as error:
        fail(str(error), BAD_USAGE)
    if start < now - _LATE_SECONDS:
        fail(f"--at {local_time(start)} is in the past; leave it out to drain now", BAD_USAGE)
    return start if start > now else None, end


def undrain(
    targets: Targets,
    holder: Holder = None,
    everyone: Annotated[bool, typer.Option("--all", help="Release everyone's holds.")] = False,
    windows: Annotated[bool, typer.Option("--windows", help="Call off planned holds instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """Release your hold on nodes. Exits 1 if others still hold some."""
    if holder is not None and everyone:
        fail("give --holder or --all, not both", BAD_USAGE)
    with connect() as client:
        reply = client.undrain(targets, holder=holder, all=everyone, windows=windows)
        planned = not windows and not reply["changed"] and client.holds(targets)["windows"]
        hint = " To call off planned holds, add --windows." if planned else ""
        _report(client, reply, "Called off the windows of" if windows else "Released", as_json, hint)
        if reply["held"] and not windows:
            _name_holders(client, targets)
            fail("--holder NAME releases another's hold, and --all everyone's", REFUSED)


def _name_holders(client: "Client", targets: str) -> None:
    from pilotage.protocol import hostlist

    held: dict[tuple[str, str], list[str]] = {}
    for hold in client.holds(targets)["holds"]:
        held.setdefault((hold["holder"], hold["reason"]), []).append(hold["host"])
    for (holder, reason), hosts in list(held.items())[:_MOST_HOLDERS]:
        why = f": {clipped(reason)}" if reason else ""
        warn(f"{holder} still holds {clipped(hostlist.summarise(hosts))}{why}")
    if len(held) > _MOST_HOLDERS:
        warn(f"`pilotage holds` shows {len(held) - _MOST_HOLDERS:,} more")


def exclude(targets: Targets, reason: Reason = None, as_json: AsJson = False) -> None:
    """Take nodes out of the set that requests may count on."""
    with connect() as client:
        _report(client, client.exclude(targets, reason), "Excluded", as_json)


def include(targets: Targets, reason: Reason = None, as_json: AsJson = False) -> None:
    """Put excluded nodes back. Their holds are kept."""
    with connect() as client:
        _report(client, client.include(targets, reason), "Included", as_json)


def online(targets: Targets, busy: Busy = None, as_json: AsJson = False) -> None:
    """Report that nodes without an agent are alive."""
    with connect() as client:
        _report(client, client.online(targets, busy=busy), "Reported online", as_json)


def offline(targets: Targets, busy: Busy = None, as_json: AsJson = False) -> None:
    """Report that nodes without an agent are dead."""
    with connect() as client:
        _report(client, client.offline(targets, busy=busy), "Reported offline", as_json)


def properties(
    targets: Targets,
    add: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Add it. Repeatable.")] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Remove it. Repeatable.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add or remove properties of nodes."""
    if not (add or remove):
        fail("give --add or --remove; `pilotage inventory` shows the present properties", BAD_USAGE)
    with connect() as client:
        reply = client.properties(targets, add=add or (), remove=remove or ())
        _report(client, reply, "Changed the properties of", as_json)


def _report(
    client: "Client", reply: "Changed", done: str, as_json: bool, hint: str = "", period: str = ""
) -> None:
    if as_json:
        print_json(reply)
    elif reply["changed"]:
        say(f"{done} {_named(client, reply['changed'])}{period}")
    else:
        say(f"No node changed.{hint}")


def _named(client: "Client", ranks: str) -> str:
    """An idset in the words that people know: `2 nodes: n[1-2]`."""
    from pilotage.protocol import hostlist
    from pilotage.protocol.idset import IdSet
    from pilotage.protocol.problems import PilotageError

    count = counted(len(IdSet.parse(ranks)), "node")
    try:
        groups = client.node_summary(ranks)["groups"] if len(ranks) <= _LONGEST_QUERY else []
    except PilotageError:  # the change was made, and must not look as if it failed
        groups = []
    hosts = hostlist.summarise(host for group in groups for host in hostlist.expand(group["hosts"]))
    return f"{count}: {clipped(hosts or f'ranks {ranks}')}"
