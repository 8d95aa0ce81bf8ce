"""Changes nodes, their liveness and their properties, with their rows. The caller announces that."""

import json
from functools import lru_cache

from pilotage.protocol.idset import IdSet
from pilotage.protocol.resources import Hardware
from pilotage_service.core.nodes.acquire import Reshaping
from pilotage_service.core.nodes.cluster import Node
from pilotage_service.core.rows import LivenessRow, NodeRow, PropertyRow
from pilotage_service.core.state import State


def add_nodes(state: State, nodes: list[Node]) -> None:
    """Add nodes, given in ascending order of rank."""
    for node in nodes:
        state.cluster.add(node)
        state.out.nodes[node.rank] = NodeRow(node.rank, node.host, _devices(node.hardware), node.declared)
    if nodes and nodes[-1].rank >= state.settings.get("next_rank", 0):
        state.store_setting("next_rank", nodes[-1].rank + 1)


def remove_nodes(state: State, ranks: IdSet) -> None:
    state.cluster.remove(ranks)
    state.out.nodes.update(dict.fromkeys(ranks))


def set_liveness(state: State, host: str, report: LivenessRow | None) -> None:
    state.out.liveness[host] = report
    if report:
        state.cluster.liveness[host] = report
    else:
        del state.cluster.liveness[host]


def set_property(state: State, name: str, ranks: IdSet, shape: Reshaping) -> None:
    old = state.cluster.properties.get(name, IdSet())
    if ranks == old:
        return
    # `grow` carries the properties of new ranks, and `shrink` drops those of old ones.
    if added := ranks - old - shape.grown:
        shape.added[name] = added
    if removed := old - ranks - shape.shrunk:
        shape.removed[name] = removed
    state.cluster.set_property(name, ranks)
    state.out.properties[name] = PropertyRow(name, str(ranks)) if ranks else None


@lru_cache(1024)
def _devices(hardware: Hardware) -> str:
    return json.dumps(dict(hardware.children))
