"""Adds and removes nodes, with their rows."""

import json
from functools import lru_cache

from pilotage.protocol.idset import IdSet
from pilotage.protocol.resources import Hardware
from pilotage_service.core.cluster import Node
from pilotage_service.core.rows import NodeRow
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


@lru_cache(1024)
def _devices(hardware: Hardware) -> str:
    return json.dumps(dict(hardware.children))
