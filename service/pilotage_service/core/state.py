"""All that the service knows, and what has changed since the last commit."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, cast

from pilotage.protocol import hostlist
from pilotage.protocol.channel import Orders
from pilotage.protocol.idset import IdSet
from pilotage.protocol.queue import Ranks
from pilotage.scheduler.ads import DEFAULT_RANKS
from pilotage_service.core.nodes.agent import Agent
from pilotage_service.core.nodes.cluster import Cluster
from pilotage_service.core.pilots.pilot import Pilot, Site
from pilotage_service.core.rows import HistoryRow, IdempotencyRow, Rows, SettingRow, TokenRow, UploadRow
from pilotage_service.core.scheduling.ready import Queues
from pilotage_service.core.units.work import Workload

_RETURN_SECONDS = 10.0


@dataclass
class Announced:
    """Where `resource.acquire` stands: what its subscribers have been told."""

    seq: int = -1
    cursor: str = ""
    up: IdSet = field(default_factory=IdSet)
    excluded: IdSet = field(default_factory=IdSet)


@dataclass
class State:
    term: str  # unique to one spell as leader, so that a cursor names one history
    now: float = 0.0
    out: Rows = field(default_factory=Rows)

    cluster: Cluster = field(default_factory=Cluster)
    announced: Announced = field(default_factory=Announced)
    tokens: dict[str, TokenRow] = field(default_factory=dict)  # by hash
    settings: dict[str, Any] = field(default_factory=dict)
    last_history_id: int = 0

    sites: dict[str, Site] = field(default_factory=dict)
    pilots: dict[int, Pilot] = field(default_factory=dict)  # until they are released
    uploads: dict[tuple[str, str], UploadRow] = field(default_factory=dict)
    agents: dict[str, Agent] = field(default_factory=dict)
    workloads: dict[int, Workload] = field(default_factory=dict)  # the active ones, and some finished ones
    idempotency: dict[tuple[str, str], IdempotencyRow] = field(default_factory=dict)  # oldest first
    queues: Queues = field(default_factory=Queues)
    changed: dict[Workload, None] = field(default_factory=dict)  # with rows to store, or units to settle
    orders: dict[int, Orders] = field(default_factory=dict)  # by channel
    hung_up: list[int] = field(default_factory=list)  # channels to close
    last_channel: int = 0
    last_tick: float = 0.0
    listening_since: float = 0.0  # the last start, or the end of the last pause

    @property
    def agents_may_still_return(self) -> bool:
        """Just after a restart or a pause, agents that are alive have not yet called in."""
        return self.now < self.listening_since + _RETURN_SECONDS

    @property
    def ranks(self) -> Ranks:
        return cast(Ranks, DEFAULT_RANKS | self.settings.get("ranks", {}))

    @property
    def site_values(self) -> set[str]:
        return {name for site in self.sites.values() for name in site.values}

    @property
    def has_rows(self) -> bool:
        return bool(self.changed or self.out)

    @property
    def has_output(self) -> bool:
        return bool(self.orders or self.hung_up or self.queues.has_changes or self.has_rows)

    def agents_on(self, ranks: IdSet) -> list[Agent]:
        """It goes through the ranks or the agents, whichever are fewer."""
        if len(ranks) > len(self.agents):
            return [agent for agent in self.agents.values() if agent.rank in ranks]
        return [agent for rank in ranks if (agent := self.cluster.nodes[rank].agent)]

    def orders_for(self, agent: Agent) -> Orders:
        """Orders for an agent that is not connected go nowhere: its next hello makes up for them."""
        return self.orders.setdefault(agent.channel, {}) if agent.channel else {}

    def store_setting(self, name: str, value: Any) -> None:
        self.settings[name] = value
        self.out.settings[name] = SettingRow(name, json.dumps(value))

    def record(
        self, actor: str, action: str, hosts: Iterable[str], reason: str = "", detail: str = ""
    ) -> None:
        """Add an entry to the history."""
        self.last_history_id += 1
        self.out.history[self.last_history_id] = HistoryRow(
            self.last_history_id, self.now, actor, action, hostlist.compress(hosts), reason, detail
        )
