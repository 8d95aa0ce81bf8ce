"""Which node an agent gets: a declared rank of its host, or else a new node."""

from pilotage.protocol.channel import Orders
from pilotage.protocol.idset import IdSet
from pilotage.protocol.resources import Hardware
from pilotage.protocol.text import counted
from pilotage_service.core.nodes.acquire import Reshaping
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.nodes.cluster import Node
from pilotage_service.core.nodes.holds import add_holds, release_holds, remember
from pilotage_service.core.nodes.membership import add_nodes, remove_nodes, set_liveness, set_property
from pilotage_service.core.state import State

HOLDER = "pilotage"  # of the holds that the service makes itself
_MISMATCH = "not as declared: "


def declared_nodes(state: State, host: str) -> list[Node]:
    return sorted(
        (node for node in state.cluster.nodes_of.get(host, ()) if node.declared), key=lambda n: n.rank
    )


def seat(state: State, agent: Agent, shape: Reshaping) -> IdSet:
    """Returns the ranks that may have changed."""
    vacant = [node for node in declared_nodes(state, agent.host) if not node.agent]
    if vacant and not agent.pilot:
        node = next((node for node in vacant if node.rank == agent.rank), vacant[0])
        _check_hardware(state, agent, node)
    else:
        hardware = Hardware.of({"core": str(agent.offer.cores), "gpu": str(agent.offer.gpus)})
        node = Node(state.settings.get("next_rank", 0), agent.host, hardware, declared=False)
        if agent.pilot:
            node.site = agent.pilot.site
            agent.pilot.agents.add(agent.id)
        add_nodes(state, [node])
        remember(state, node.names)
        shape.grown.add(node.rank)
    state.agents[agent.id] = node.agent = agent
    agent.take(node.rank, node.hardware)
    state.out.agents[agent.id] = agent.row()
    return state.cluster.ranks_of([agent.host])


def unseat(state: State, agent: Agent, shape: Reshaping) -> IdSet:
    """Returns the ranks that may have changed."""
    cluster, gone = state.cluster, IdSet([agent.rank])
    node = cluster.nodes[agent.rank]
    node.agent = state.out.agents[agent.id] = None
    del state.agents[agent.id]
    state.queues.shrunk |= gone
    if agent.pilot:
        agent.pilot.agents.remove(agent.id)
    if node.declared:
        return gone
    remove_nodes(state, gone)
    shape.shrunk |= gone
    for name in [name for name, ranks in cluster.properties.items() if agent.rank in ranks]:
        set_property(state, name, cluster.properties[name] - gone, shape)
    for name in node.names:
        if name in cluster.liveness and name not in cluster.nodes_of:
            set_liveness(state, name, None)
    return IdSet()


def reseat(state: State, displaced: list[Agent], shape: Reshaping) -> IdSet:
    """After a new inventory: seats agents whose node went, and idle ones whose host is now declared."""
    touched = IdSet()
    state.queues.shrunk.update([agent.rank for agent in displaced])
    for agent in sorted(displaced, key=lambda agent: not agent.units):  # working ones keep their rank
        touched |= seat(state, agent, shape)
    for agent in list(state.agents.values()):
        movable = not agent.units and not agent.pilot and not state.cluster.nodes[agent.rank].declared
        if movable and any(not node.agent for node in declared_nodes(state, agent.host)):
            unseat(state, agent, shape)
            touched |= seat(state, agent, shape)
            displaced.append(agent)
    for agent in displaced:
        hang_up(state, agent)  # its next welcome tells it its new cores
    return touched & state.cluster.ranks


def hang_up(state: State, agent: Agent, last_orders: Orders | None = None) -> None:
    if agent.channel:
        state.orders.pop(agent.channel, None)
        if last_orders:
            state.orders[agent.channel] = last_orders
        state.hung_up.append(agent.channel)
        agent.channel = 0
        state.queues.changed_ads[agent] = None


def _check_hardware(state: State, agent: Agent, node: Node) -> None:
    """Spare cores are left unused, but missing ones, or another number of GPUs, are a fault."""
    declared, found, faults = node.hardware, agent.offer, []
    if len(found.cores) < len(declared.cores):
        faults.append(f"expected {counted(len(declared.cores), 'core')}, found {len(found.cores)}")
    if len(found.gpus) != len(declared.gpus):
        faults.append(f"expected {counted(len(declared.gpus), 'GPU')}, found {len(found.gpus)}")
    hold = state.cluster.holds.get(node.host, {}).get(HOLDER)
    if faults:
        reason = _MISMATCH + "; ".join(faults)
        if add_holds(state, [node.host], HOLDER, reason, update=True):
            state.record(HOLDER, "drain", [node.host], reason, f"holder {HOLDER}")
    elif hold and hold.reason.startswith(_MISMATCH) and len(declared_nodes(state, node.host)) == 1:
        release_holds(state, [node.host], HOLDER)
        state.record(HOLDER, "undrain", [node.host], "its hardware is now as declared", f"holder {HOLDER}")
