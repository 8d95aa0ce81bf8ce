"""Adds and releases holds. The caller announces what that changes."""

import math
from collections.abc import Iterable

from pilotage_service.core.rows import HoldRow, KnownHostRow
from pilotage_service.core.state import State


def add_holds(
    state: State, hosts: Iterable[str], holder: str, reason: str, *, update: bool, until: float | None = None
) -> list[str]:
    """Returns the hosts that changed. Without `update`, the hold that lasts longer stands."""
    changed = []
    for host in hosts:
        holds = state.cluster.holds.setdefault(host, {})
        old = holds.get(holder)
        row = HoldRow(host, holder, reason, old.since if old else state.now, until)
        if old is None or (row != old if update else (until or math.inf) > (old.until or math.inf)):
            holds[holder] = state.out.holds[host, holder] = row
            changed.append(host)
    if until:
        state.cluster.next_due = min(state.cluster.next_due, until)
    remember(state, changed)
    return changed


def release_holds(state: State, hosts: Iterable[str], holder: str | None) -> list[str]:
    """Release one holder's holds, or with `None` everyone's. Returns the hosts that changed."""
    changed = []
    for host in hosts:
        holds = state.cluster.holds.get(host, {})
        if released := [name for name in holds if holder in (name, None)]:
            for name in released:
                del holds[name]
                state.out.holds[host, name] = None
            if not holds:
                del state.cluster.holds[host]
            changed.append(host)
    return changed


def remember(state: State, hosts: Iterable[str]) -> None:
    """Keep these hosts valid as targets while they are away."""
    for host in hosts:
        if host not in state.cluster.known_hosts:
            state.cluster.known_hosts.add(host)
            state.out.known_hosts[host] = KnownHostRow(host)
