"""The declared nodes, replaced whole by an *R* document."""

import hashlib
import json

from pilotage.protocol import hostlist
from pilotage.protocol.idset import IdSet
from pilotage.protocol.nodes import Changed
from pilotage.protocol.problems import Conflict, Invalid, PilotageError
from pilotage.protocol.resources import R, Resources
from pilotage.protocol.text import clipped, counted, quoted
from pilotage_service.core.nodes.acquire import Reshaping, announce
from pilotage_service.core.nodes.cluster import Cluster, Node
from pilotage_service.core.nodes.membership import add_nodes, remove_nodes, set_liveness, set_property
from pilotage_service.core.nodes.seating import reseat
from pilotage_service.core.state import State


def read(document: R) -> Resources:
    try:
        return Resources.decode(document)
    except ValueError as error:
        raise Invalid(f"not a valid R: {error}") from None


def declared(state: State) -> R:
    resources = state.cluster.resources(_declared_ranks(state.cluster))
    resources.scheduling = state.cluster.scheduling
    return resources.encode()


def etag(document: R) -> str:
    return f'"{hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:32]}"'


def declare_if(state: State, actor: str, resources: Resources, if_match: str | None) -> Changed:
    """A proxy that compresses marks an ETag as weak, so that mark is overlooked."""
    tags = {tag.strip().removeprefix("W/") for tag in ("*" if if_match is None else if_match).split(",")}
    if "*" not in tags and etag(declared(state)) not in tags:
        raise PilotageError.of(412, f"the inventory has changed since it had the ETag {quoted(if_match)}")
    return declare(state, actor, resources)


def seed(state: State, resources: Resources) -> bool:
    """Declare these nodes if none were ever declared."""
    if "next_rank" in state.settings:
        return False
    declare(state, "pilotage", resources)
    return True


def declare(state: State, actor: str, resources: Resources) -> Changed:
    cluster = state.cluster
    old, new = _declared_ranks(cluster), resources.ranks
    if taken := (new & cluster.ranks) - old:
        raise Conflict(f"rank {clipped(str(taken))} belongs to a node that is not declared")
    wanted = {
        rank: Node(rank, resources.hosts[rank], hardware)
        for hardware, ranks in resources.hardware.items()
        for rank in ranks
    }
    altered = IdSet(rank for rank in old & new if _differ(cluster.nodes[rank], wanted[rank]))
    shape = Reshaping(grown=new - old, shrunk=old - new)
    leaving, arriving = shape.shrunk | altered, shape.grown | altered
    _refuse_to_disturb_work(cluster, leaving, wanted)

    left = {cluster.nodes[rank].host for rank in leaving}
    renumbered = any(wanted[rank].host in left for rank in shape.grown)
    shape.needs_snapshot = bool(altered) or renumbered or resources.scheduling != cluster.scheduling
    displaced = [agent for rank in leaving if (agent := cluster.nodes[rank].agent)]
    remove_nodes(state, leaving)
    add_nodes(state, [wanted[rank] for rank in arriving])
    for host in (left & cluster.liveness.keys()) - cluster.nodes_of.keys():
        set_liveness(state, host, None)
    for name in sorted(cluster.properties.keys() | resources.properties.keys()):
        undeclared = cluster.properties.get(name, IdSet()) - old
        set_property(state, name, undeclared | resources.properties.get(name, IdSet()), shape)
    if resources.scheduling != cluster.scheduling:
        cluster.set_scheduling(resources.scheduling)
        state.store_setting("scheduling", resources.scheduling)

    reseated = reseat(state, displaced, shape)
    changed = leaving.union(arriving, *shape.added.values(), *shape.removed.values())
    if changed or shape.needs_snapshot:
        hosts = dict.fromkeys([*(wanted[rank].host for rank in changed & new), *sorted(left)])
        detail = f"{counted(len(new), 'node')}: {len(shape.grown):,} added, {len(shape.shrunk):,} removed"
        detail += f", {len(altered):,} changed"
        state.record(actor, "inventory", hosts, "", detail)
        announce(state, reseated | (changed & new), shape)
        cluster.document()  # so that the first subscriber does not wait for it
    return {"seq": state.announced.seq, "changed": str(changed)}


def _declared_ranks(cluster: Cluster) -> IdSet:
    return IdSet([rank for rank, node in cluster.nodes.items() if node.declared])


def _differ(old: Node, new: Node) -> bool:
    return old.host != new.host or old.hardware != new.hardware


def _refuse_to_disturb_work(cluster: Cluster, leaving: IdSet, wanted: dict[int, Node]) -> None:
    def only_gains(old: Node, new: Node | None) -> bool:
        if new is None or new.host != old.host:
            return False
        return all(old.hardware.ids(kind) <= new.hardware.ids(kind) for kind, _ in old.hardware.children)

    def has_work(node: Node) -> bool:
        report = cluster.liveness.get(node.host)
        return bool((report and report.busy) or (node.agent and node.agent.units))

    working = filter(has_work, (cluster.nodes[rank] for rank in leaving))
    if disturbed := [node.host for node in working if not only_gains(node, wanted.get(node.rank))]:
        hosts = clipped(hostlist.summarise(disturbed))
        raise Conflict(f"this inventory would remove, renumber or reduce {hosts}, where work is running")
