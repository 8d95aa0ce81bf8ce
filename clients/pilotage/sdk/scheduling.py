"""Calls that schedulers make."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pilotage.protocol.problems import Invalid
from pilotage.sdk.calls import Request, Steps, call, fetch, segment

if TYPE_CHECKING:
    from pilotage.protocol.queue import Placement, Verdicts


def queue_path(name: str) -> str:
    if not name:
        raise Invalid("the scheduler's name is empty")
    return f"/v1/schedulers/{segment(name)}/queue"


class SchedulingCalls:
    @call
    def place(self, placements: "Iterable[Placement]") -> "Steps[Verdicts]":
        """Propose where units go. Each is accepted or refused by itself, and is safe to repeat."""
        return fetch(Request("POST", "/v1/placements", body=list(placements)))
