"""The streams about units, which go on after a break and have an end. No I/O."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import httpx

from pilotage.protocol.problems import PilotageError
from pilotage.protocol.units import FINAL_STATES, Progress, UnitInfo, UnitState, Waited
from pilotage.sdk.calls import Request
from pilotage.sdk.follower import NDJSON, Subscription
from pilotage.sdk.locator import Endpoint, Locator
from pilotage.sdk.outcomes import TimedOut
from pilotage.sdk.routing import Outcome
from pilotage.sdk.workloads import Scope

GRACE_SECONDS = 5.0  # how long past a deadline a silent service is given
_OUTPUT_SILENCE = 300.0  # output has no heartbeat, so a dead connection looks like a quiet unit


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self.seconds = math.inf if seconds is None else seconds
        if not self.seconds >= 0:
            raise ValueError(f"a timeout must be 0 or more seconds, not {seconds}")
        self.at = time.monotonic() + self.seconds

    @property
    def left(self) -> float:
        return max(0.0, self.at - time.monotonic())


class Watch(Subscription):
    """Gives `Progress` messages until all units have ended. What a break repeats is left out."""

    def __init__(
        self, locator: Locator, scope: Scope, show: Sequence[UnitState], timeout: float | None
    ) -> None:
        super().__init__(f"{scope.path}/watch", locator, wait_for_service=locator.was_reached)
        self._query = {**scope.selection, "show": list(show)}
        self._deadline = Deadline(timeout)
        self._told: dict[int, tuple[UnitState, int]] = {}
        self.waited: Waited = {"reached": False, "ok": False, "counts": {}}

    def request(self) -> Request:
        left = self._deadline.left
        query = {**self._query, "timeout": round(left, 3) if left < 1e9 else None}
        return Request(
            "GET", self._path, query, headers=NDJSON, timeout=min(self._silence, left + GRACE_SECONDS)
        )

    def messages(self, chunk: bytes) -> Iterator[Any]:
        message: Progress
        for message in super().messages(chunk):
            message["units"] = list(filter(self._is_news, message["units"]))
            counts, self.is_over = message["counts"], message["reached"]
            self.waited = {
                "reached": self.is_over,
                "ok": self.is_over and set(counts) <= {"done"},
                "counts": counts,
            }
            if message["reason"]:
                self.waited["reason"] = message["reason"]
            yield message

    def pause(self) -> float:
        seconds = super().pause()
        if not self._deadline.left:
            raise TimedOut(self._deadline.seconds, self.waited)
        return min(seconds, self._deadline.left)

    def ended(self, endpoint: Endpoint, outcome: Outcome) -> None:
        was_whole = isinstance(outcome, httpx.Response) and outcome.is_success
        if was_whole and not self.is_over and self._deadline.left < 0.01:  # the service's timer is coarse
            raise TimedOut(self._deadline.seconds, self.waited)
        super().ended(endpoint, outcome)

    def _note(self, error: PilotageError) -> None:
        self.waited["reason"] = str(error)
        super()._note(error)

    def _is_news(self, unit: UnitInfo) -> bool:
        before, self._told[unit["number"]] = self._told.get(unit["number"]), (unit["state"], unit["attempts"])
        return before != self._told[unit["number"]]


class Changes(Watch):
    """Gives the units of those messages."""

    def messages(self, chunk: bytes) -> Iterator[Any]:
        return (unit for message in super().messages(chunk) for unit in message["units"])


class Completions(Changes):
    """Gives each unit once, even if someone retries it meanwhile."""

    def __init__(self, locator: Locator, scope: Scope, timeout: float | None) -> None:
        super().__init__(locator, scope, FINAL_STATES, timeout)

    def _is_news(self, unit: UnitInfo) -> bool:
        return unit["number"] not in self._told and super()._is_news(unit)


class Output(Subscription):
    """Gives the bytes of one attempt's output as they are written."""

    def __init__(self, locator: Locator, path: str, attempt: int | None) -> None:
        super().__init__(path, locator, wait_for_service=locator.was_reached, silence=_OUTPUT_SILENCE)
        self._attempt, self._offset = attempt, 0

    def request(self) -> Request:
        return Request(
            "GET", self._path, {"follow": "true", "attempt": self._attempt, "offset": self._offset}
        )

    def messages(self, chunk: bytes) -> Iterator[Any]:
        self._offset += len(chunk)
        self._heard()
        yield chunk

    def ended(self, endpoint: Endpoint, outcome: Outcome) -> None:
        self.is_over = isinstance(outcome, httpx.Response) and outcome.is_success
        if not isinstance(outcome, httpx.ReadTimeout):
            super().ended(endpoint, outcome)
