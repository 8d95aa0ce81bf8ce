"""What admins see of nodes and holds."""

import heapq
from collections import Counter

from pilotage.protocol import hostlist, nodes
from pilotage.protocol.idset import IdSet
from pilotage_service.core.nodes.cluster import Cluster
from pilotage_service.core.nodes.targets import at_every_site, hosts_named, ranks_named
from pilotage_service.core.paging import page_of
from pilotage_service.core.rows import HoldRow
from pilotage_service.core.state import State


def node_page(state: State, targets: str | None, after: int | None, limit: int) -> nodes.NodePage:
    cluster = state.cluster
    page, next = page_of(ranks_named(cluster, targets), after, limit)
    states = {rank: name for name, members in cluster.states(page).items() for rank in members}
    properties: dict[int, list[str]] = {}
    for name, having in sorted(cluster.properties.items()):
        for rank in having & page:
            properties.setdefault(rank, []).append(name)

    def describe(rank: int) -> nodes.Node:
        node = cluster.nodes[rank]
        devices = dict(node.hardware.children)
        return {
            "rank": rank,
            "host": node.host,
            "state": states[rank],
            "online": rank in cluster.online,
            "cores": devices["core"],
            "gpus": devices.get("gpu", ""),
            "properties": properties.get(rank, []),
            "pilot": node.agent.pilot_id if node.agent else None,
            "holds": [_hold(hold) for hold in cluster.holds_on(node)],
        }

    return {"nodes": [describe(rank) for rank in page], "next": next}


def node_summary(state: State, targets: str | None, only: list[nodes.NodeState]) -> nodes.NodeSummary:
    cluster = state.cluster
    groups: list[nodes.NodeGroup] = []
    for name, members in cluster.states(ranks_named(cluster, targets)).items():
        if only and name not in only:
            continue
        by_reasons: dict[tuple[str, ...], list[int]] = {}
        for rank in members:
            reasons = () if name in ("up", "offline") else reasons_of(cluster, rank)
            by_reasons.setdefault(reasons, []).append(rank)
        groups += (_group(cluster, name, reasons, ranks) for reasons, ranks in by_reasons.items())
    return {"groups": groups}


def hold_page(state: State, targets: str | None, after: str | None, limit: int) -> nodes.HoldPage:
    cluster = state.cluster
    marked = cluster.holds.keys() | cluster.exclusions.keys() | cluster.windows.keys()
    if targets is not None:
        marked.intersection_update(at_every_site(cluster, hosts_named(cluster, targets)))
    hosts = heapq.nsmallest(limit + 1, (host for host in marked if after is None or host > after))
    page: nodes.HoldPage = {
        "holds": [],
        "windows": [],
        "exclusions": [],
        "next": hosts[-2] if len(hosts) > limit else None,
    }
    for host in hosts[:limit]:
        ranks = str(cluster.ranks_of([host]))
        for hold in cluster.holds.get(host, {}).values():
            page["holds"].append({"host": host, "ranks": ranks, **_hold(hold)})
        for _, holder, at, until, reason in sorted(cluster.windows.get(host, {}).values()):
            page["windows"].append(
                {"host": host, "ranks": ranks, "holder": holder, "reason": reason, "at": at, "until": until}
            )
        if row := cluster.exclusions.get(host):
            page["exclusions"].append(
                {"host": host, "ranks": ranks, "actor": row.actor, "reason": row.reason, "since": row.since}
            )
    return page


def _hold(hold: HoldRow) -> nodes.Hold:
    shown: nodes.Hold = {"holder": hold.holder, "reason": hold.reason, "since": hold.since}
    if hold.until:
        shown["until"] = hold.until
    return shown


def reasons_of(cluster: Cluster, rank: int) -> tuple[str, ...]:
    node = cluster.nodes[rank]
    said = [(row.actor, row.reason) for name in node.names if (row := cluster.exclusions.get(name))]
    said += ((hold.holder, hold.reason) for hold in cluster.holds_on(node))
    return tuple(f"{who}: {why}" if why else who for who, why in said)


def _group(
    cluster: Cluster, name: nodes.NodeState, reasons: tuple[str, ...], ranks: list[int]
) -> nodes.NodeGroup:
    members = [cluster.nodes[rank] for rank in ranks]
    hardware = Counter(node.hardware for node in members)
    return {
        "state": name,
        "reasons": list(reasons),
        "ranks": str(IdSet(ranks)),
        "hosts": hostlist.summarise(node.host for node in members),
        "node_count": len(members),
        "core_count": sum(len(kind.cores) * count for kind, count in hardware.items()),
        "gpu_count": sum(len(kind.gpus) * count for kind, count in hardware.items()),
    }
