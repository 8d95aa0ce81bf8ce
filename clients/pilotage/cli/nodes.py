"""Commands that show nodes, their holds and their history."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from pilotage.cli.common import AsJson, Full, SomeTargets, connect
from pilotage.cli.output import Cell, local_time, print_json, print_table, warn
from pilotage.cli.watch import Watch, keep_showing
from pilotage.protocol.limits import MAX_PAGE

if TYPE_CHECKING:
    from pilotage.protocol.nodes import HoldPage, NodeGroup
    from pilotage.sdk.client import Client

_STATE_ORDER = ["up", "draining", "drained", "offline", "excluded"]
_ROWS_A_STATE = 6  # only three states have reasons, so every state is on the screen


def nodes(
    targets: SomeTargets = None, watch: Watch = False, full: Full = False, as_json: AsJson = False
) -> None:
    """Show the nodes, grouped by state and reason."""
    with connect() as client:
        show = partial(_show_nodes, client, targets, full, as_json)
        keep_showing(show, as_json=as_json) if watch else show()


def _show_nodes(client: "Client", targets: str | None, full: bool, as_json: bool) -> None:
    if as_json:
        print_json({"nodes": client.nodes(targets), "next": None})
        return
    groups = client.node_summary(targets)["groups"]
    print_table(
        ["STATE", "NODES", "CORES", "GPUS", "HOSTS", "REASON"],
        _node_rows(groups, full),
        empty="No nodes." if targets else "No nodes yet. Try: pilotage inventory declare --help",
        full=full,
    )


def _node_rows(groups: list["NodeGroup"], full: bool) -> Iterator[list[Cell]]:
    for state in _STATE_ORDER:
        alike = sorted((g for g in groups if g["state"] == state), key=lambda g: -g["node_count"])
        cut = len(alike) if full or len(alike) <= _ROWS_A_STATE else _ROWS_A_STATE - 1
        for group in alike[:cut]:
            yield _node_row([group], group["hosts"], "; ".join(filter(None, group["reasons"])))
        if rest := alike[cut:]:
            from pilotage.protocol import hostlist

            hosts = hostlist.summarise(host for group in rest for host in hostlist.expand(group["hosts"]))
            yield _node_row(rest, hosts, f"({len(rest):,} other reasons; see --full)")


def _node_row(groups: list["NodeGroup"], hosts: str, reason: str) -> list[Cell]:
    return [
        groups[0]["state"],
        sum(group["node_count"] for group in groups),
        sum(group["core_count"] for group in groups),
        sum(group["gpu_count"] for group in groups),
        hosts,
        reason,
    ]


def holds(targets: SomeTargets = None, full: Full = False, as_json: AsJson = False) -> None:
    """Show who holds or has excluded which hosts, and why."""
    with connect() as client:
        page = client.holds(targets)
    if as_json:
        print_json(page)
        return
    _print_holds(page, full)


def _print_holds(page: "HoldPage", full: bool) -> None:
    """One row for the hosts that one person took out for one reason, newest first."""
    from pilotage.protocol import hostlist

    groups: dict[tuple[str, str, str, float | None], dict[str, float]] = defaultdict(dict)
    for hold in page["holds"]:
        groups["hold", hold["holder"], hold["reason"], hold.get("until")][hold["host"]] = hold["since"]
    for exclusion in page["exclusions"]:
        hosts_since = groups["exclusion", exclusion["actor"], exclusion["reason"], None]
        hosts_since[exclusion["host"]] = exclusion["since"]
    planned: dict[tuple[float, str, str, float | None], list[str]] = defaultdict(list)
    for window in page["windows"]:
        planned[window["at"], window["holder"], window["reason"], window["until"]].append(window["host"])
    found = [(min(since.values()), *key, list(since)) for key, since in groups.items()]
    found += (
        (at, "window", who, reason, until, hosts) for (at, who, reason, until), hosts in planned.items()
    )
    rows = [
        [local_time(start), local_time(until) if until else "", kind, who, hostlist.summarise(hosts), reason]
        for start, kind, who, reason, until, hosts in sorted(found, key=lambda row: row[0], reverse=True)
    ]
    headings = ["FROM", "UNTIL", "KIND", "BY", "HOSTS", "REASON"]
    print_table(headings, rows, empty="No holds or exclusions.", full=full)


def history(
    targets: SomeTargets = None,
    limit: Annotated[int, typer.Option(min=1, max=MAX_PAGE, metavar="N", help="Entries to show.")] = 20,
    after: Annotated[int | None, typer.Option(metavar="ID", help="Go on from an earlier page.")] = None,
    full: Full = False,
    as_json: AsJson = False,
) -> None:
    """Show who did what to nodes, when and why, newest first."""
    with connect() as client:
        page = client.history(targets, limit=limit, after=after)
    if as_json:
        print_json(page)
        return
    rows = [
        [local_time(e["time"]), e["actor"], e["action"], e["hosts"], e["reason"], e["detail"]]
        for e in page["history"]
    ]
    headings = ["TIME", "BY", "ACTION", "HOSTS", "REASON", "DETAIL"]
    print_table(headings, rows, empty="No history.", full=full, most_rows=limit)
    if page["next"] is not None:
        warn(f"for older entries, add --after {page['next']}")
