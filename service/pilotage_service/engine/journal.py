"""Logs what was committed: a moment later and at a bounded rate, so that it slows no request."""

import asyncio
import logging

from pilotage.protocol.text import clipped
from pilotage_service.core.rows import Rows

log = logging.getLogger("pilotage")

_PAUSE_SECONDS = 0.2
_MOST_LINES = 40  # for each pause


class Journal:
    def __init__(self) -> None:
        self._lines: list[tuple[str, dict[str, object]]] = []
        self._left_out = 0
        self._states: dict[tuple[str, int], str] = {}  # of what has not ended

    def note(self, rows: Rows) -> None:
        for entry in rows.history.values():
            self._add(
                entry.action, by=entry.actor, hosts=entry.hosts, reason=entry.reason, detail=entry.detail
            )
        for id, workload in rows.workloads.items():
            if self._has_moved("workload", id, workload.state, workload.ended):
                self._add(
                    f"workload {workload.state}", workload=id, owner=workload.owner, units=workload.size
                )
        for id, pilot in rows.pilots.items():
            if self._has_moved("pilot", id, pilot.state, pilot.released):
                self._add(
                    f"pilot {pilot.state}", pilot=id, site=pilot.site, job=pilot.job, reason=pilot.reason
                )

    def flush(self) -> None:
        for message, fields in self._lines:
            shown = {k: clipped(v, 500) if isinstance(v, str) else v for k, v in fields.items() if v}
            log.info("%s", message, extra=shown)
        if self._left_out:
            log.info("more changes, which only the store has", extra={"count": self._left_out})
        self._lines, self._left_out = [], 0

    def _has_moved(self, kind: str, id: int, state: str, is_over: object) -> bool:
        before = self._states.pop((kind, id), None)
        if not is_over:
            self._states[kind, id] = state
        return state not in (before, "incoming")

    def _add(self, message: str, **fields: object) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self.flush)
        if len(self._lines) < _MOST_LINES:
            self._lines.append((message, fields))
        else:
            self._left_out += 1
