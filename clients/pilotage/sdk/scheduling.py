"""Calls that schedulers make."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pilotage.protocol.problems import Invalid
from pilotage.sdk.calls import Request, Steps, call, fetch, given, segment

if TYPE_CHECKING:
    from pilotage.protocol.queue import Placement, Ranks, Verdicts


def queue_path(name: str) -> str:
    if not name:
        raise Invalid("the scheduler's name is empty")
    return f"/v1/schedulers/{segment(name)}/queue"


class SchedulingCalls:
    @call
    def place(self, placements: "Iterable[Placement]") -> "Steps[Verdicts]":
        """Propose where units go. Each is accepted or refused by itself, and is safe to repeat."""
        return fetch(Request("POST", "/v1/placements", body=list(placements)))

    @call
    def ranks(self) -> "Steps[Ranks]":
        """The service-wide `pre_job_rank` and `post_job_rank`."""
        return fetch(Request("GET", "/v1/ranks"))

    @call
    def set_ranks(self, pre_job_rank: str | None = None, post_job_rank: str | None = None) -> "Steps[Ranks]":
        """Change those that are given. They are stored, and apply from the next placement."""
        body = given(pre_job_rank=pre_job_rank, post_job_rank=post_job_rank)
        return fetch(Request("PUT", "/v1/ranks", body=body))
