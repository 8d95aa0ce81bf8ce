"""Maintenance windows: holds that start and end by themselves."""

import math
from collections import defaultdict
from collections.abc import Iterable

from pilotage.protocol.limits import MAX_WINDOWS
from pilotage.protocol.problems import Invalid
from pilotage.protocol.text import quoted
from pilotage_service.core.nodes.acquire import announce
from pilotage_service.core.nodes.holds import add_holds, release_holds, remember
from pilotage_service.core.rows import WindowRow
from pilotage_service.core.state import State


def plan(state: State, wanted: list[WindowRow], *, update: bool) -> list[str]:
    """Returns the hosts that changed. A holder's window on a host is known by its start."""
    cluster, fresh = state.cluster, []
    for row in wanted:
        planned = cluster.windows.get(row.host, {})
        old = planned.get((row.holder, row.at))
        if old is None and len(planned) >= MAX_WINDOWS:
            raise Invalid(f"the host {quoted(row.host)} already has the most windows, {MAX_WINDOWS}")
        if old is None or (update and old != row):
            fresh.append(row)
    for row in fresh:
        cluster.windows.setdefault(row.host, {})[row.holder, row.at] = state.out.windows[row[:3]] = row
        cluster.next_due = min(cluster.next_due, row.at)
    changed = [row.host for row in fresh]
    remember(state, changed)
    return changed


def call_off(state: State, hosts: Iterable[str], holder: str | None) -> list[str]:
    """One holder's windows, or with `None` everyone's. Returns the hosts that changed."""
    planned = [row for host in hosts for row in state.cluster.windows.get(host, {}).values()]
    rows = [row for row in planned if holder in (row.holder, None)]
    _drop(state, rows)
    return list(dict.fromkeys(row.host for row in rows))


def keep_time(state: State) -> None:
    """Starts come first, so that a node is never up between two windows that meet."""
    cluster = state.cluster
    if state.now < cluster.next_due:
        return
    windows = [row for planned in cluster.windows.values() for row in planned.values()]
    _drop(state, due := [row for row in windows if row.at <= state.now])
    starting: dict[tuple[str, str, float | None], list[str]] = defaultdict(list)
    for row in due:
        starting[row.holder, row.reason, row.until].append(row.host)
    for (holder, reason, until), hosts in starting.items():
        if changed := add_holds(state, hosts, holder, reason, update=False, until=until):
            state.record(holder, "drain", changed, reason, f"holder {holder}, as planned")

    timed = [(hold.until, hold) for holds in cluster.holds.values() for hold in holds.values() if hold.until]
    ending: dict[str, list[str]] = defaultdict(list)
    for until, hold in timed:
        if until <= state.now:
            ending[hold.holder].append(hold.host)
    for holder, hosts in ending.items():
        state.record(
            holder, "undrain", release_holds(state, hosts, holder), "", f"holder {holder}, as planned"
        )

    times = [*(row.at for row in windows), *(until for until, _ in timed)]
    cluster.next_due = min((time for time in times if time > state.now), default=math.inf)
    announce(
        state, cluster.ranks_of(host for hosts in (*starting.values(), *ending.values()) for host in hosts)
    )


def _drop(state: State, rows: list[WindowRow]) -> None:
    windows = state.cluster.windows
    for row in rows:
        del windows[row.host][row.holder, row.at]
        state.out.windows[row[:3]] = None
        if not windows[row.host]:
            del windows[row.host]
