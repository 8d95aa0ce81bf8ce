"""Keeps agents and schedulers in step with nodes that go up and down."""

from pilotage.protocol.idset import IdSet
from pilotage_service.core.state import State


def tell_agents(state: State, ranks: IdSet) -> None:
    """On a node that is down, recall what is queued, and ask the agent to say when it is empty."""
    for agent in state.agents_on(ranks):
        state.queues.changed_ads[agent] = None
        if agent.rank in state.announced.up:
            agent.recall = 0
            if agent.empty:
                agent.empty = False
                state.out.agents[agent.id] = agent.row()
        elif not agent.recall:
            agent.recalls += 1
            agent.recall = state.orders_for(agent)["recall"] = agent.recalls
