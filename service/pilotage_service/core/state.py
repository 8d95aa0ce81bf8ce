"""All that the service knows, and what has changed since the last commit."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pilotage.protocol import hostlist
from pilotage.protocol.idset import IdSet
from pilotage_service.core.cluster import Cluster
from pilotage_service.core.rows import HistoryRow, Rows, SettingRow, TokenRow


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

    def take_output(self) -> Rows:
        out, self.out = self.out, Rows()
        return out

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
