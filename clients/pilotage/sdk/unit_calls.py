"""The calls of a handle. Each is about the handle's own units, unless it says otherwise."""

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, cast

import httpx

from pilotage.protocol.files import OutputFile
from pilotage.protocol.limits import MAX_PAGE
from pilotage.protocol.overview import Timeline
from pilotage.protocol.problems import Invalid, Unavailable
from pilotage.protocol.units import (
    Affected,
    AttemptInfo,
    Explanation,
    Stream,
    UnitInfo,
    UnitState,
    Waited,
    WorkloadInfo,
)
from pilotage.sdk.calls import Request, Steps, call, fetch, given, listed, segment
from pilotage.sdk.locator import Locator
from pilotage.sdk.outcomes import TimedOut, UnitsFailed
from pilotage.sdk.pauses import POLL_SECONDS
from pilotage.sdk.routing import NeverReached, persist
from pilotage.sdk.watching import GRACE_SECONDS, Deadline
from pilotage.sdk.workloads import Fetched, FetchOptions, Scope

_UNITS_A_PAGE = 10_000  # of outputs

Named = str | UnitInfo | None  # None stands for the handle's only unit


class UnitCalls:
    scope: Scope
    _locator: Locator
    _patience: float  # seconds for which a call outlasts an outage

    @call
    def wait(
        self,
        timeout: float | None = None,
        *,
        state: UnitState | None = None,
        states: bool = False,
        check: bool = False,
    ) -> Steps[Waited]:
        """Wait until each unit has ended, or has reached `state`. Raises `TimedOut`.

        With `check`, it raises `UnitsFailed` in place of a reply whose `ok` is false.
        """
        deadline, scope = Deadline(timeout), self.scope
        waited: Waited = {"reached": False, "ok": False, "counts": {}}

        def request() -> Request:
            seconds = min(deadline.left, POLL_SECONDS)
            body = {**scope.selection, **given(state=state, states=states or None), "timeout": seconds}
            grace = None if timeout is None else GRACE_SECONDS
            return Request("POST", f"{scope.path}/wait", body=body, timeout=grace, extra_seconds=seconds)

        while True:
            try:
                waited = cast(Waited, (yield from persist(request, deadline.at)).json())
            except NeverReached:
                raise
            except Unavailable as error:
                raise TimedOut(deadline.seconds, waited | {"reason": str(error)}) from error
            if waited["reached"]:
                break
            if not deadline.left:
                raise TimedOut(deadline.seconds, waited)
            if scope.is_whole:  # what is added from now on is not waited for
                scope = replace(scope, numbers=range(sum(waited["counts"].values())))
        if check and not waited["ok"]:
            worst: UnitState = "failed" if "failed" in waited["counts"] else "canceled"
            raise UnitsFailed(
                waited, next(iter((yield from UnitCalls.units.steps(self, worst, limit=1))), None)
            )
        return waited

    @call
    def units(
        self, state: UnitState | Iterable[UnitState] | None = None, *, limit: int | None = None
    ) -> Steps[list[UnitInfo]]:
        """Each unit, or those in these states, in the order of submission."""
        states = None if state is None else listed(state)
        units: list[UnitInfo] = []
        query = {**self.scope.selection, "state": states}
        while states != [] and (wanted := MAX_PAGE if limit is None else min(MAX_PAGE, limit - len(units))):
            page = (yield from self._ask("GET", "/units", query=query | {"limit": wanted})).json()
            units += page["units"]
            if page["next"] is None:
                break
            query["after"] = page["next"]
        return units

    @call
    def stdout(
        self, unit: Named = None, *, attempt: int | None = None, tail: int | None = None
    ) -> Steps[bytes]:
        """What a unit has written so far, or its last `tail` bytes."""
        return self._output("stdout", unit, attempt, tail)

    @call
    def stderr(
        self, unit: Named = None, *, attempt: int | None = None, tail: int | None = None
    ) -> Steps[bytes]:
        """As `stdout`."""
        return self._output("stderr", unit, attempt, tail)

    @call
    def outputs(self) -> Steps[list[OutputFile]]:
        """The files that each unit's latest attempt stored, even if it failed."""
        outputs: list[OutputFile] = []
        query = {**self.scope.selection, "limit": _UNITS_A_PAGE}
        while True:
            page = (yield from self._ask("GET", "/outputs", query=query)).json()
            outputs += page["outputs"]
            if page["next"] is None:
                return outputs
            query["after"] = page["next"]

    @call
    def output(self, path: str, unit: Named = None) -> Steps[bytes]:
        """One output, in memory. For a large one, use `fetch`."""
        route = yield from self._unit_path(unit)
        return (yield from self._ask("GET", f"{route}/outputs/{segment(path)}")).content

    @call
    def fetch(self, to: str | Path = ".", **options: Unpack[FetchOptions]) -> Steps[list[Fetched]]:
        """Write the outputs into a folder. A path that several units have goes under each unit's name.

        Raises `Conflict`, and writes nothing, if a different file is in the way.
        """
        from pilotage.sdk.outputs import fetch_all

        outputs = yield from UnitCalls.outputs.steps(self)
        access = self.scope.path, self._locator, self._patience
        return (yield from fetch_all(outputs, Path(to), *access, options))

    @call
    def attempts(self, unit: Named = None) -> Steps[list[AttemptInfo]]:
        """A unit's attempts that have ended."""
        path = yield from self._unit_path(unit)
        attempts: list[AttemptInfo] = (yield from self._ask("GET", f"{path}/attempts")).json()["attempts"]
        return attempts

    @call
    def explain(self) -> Steps[Explanation]:
        """The units, grouped by their state and its reason."""
        explanation: Explanation = (
            yield from self._ask("POST", "/explain", body=self.scope.selection)
        ).json()
        return explanation

    @call
    def cancel(self) -> Steps[Affected]:
        """Stop the units. `wait` returns once they have ended."""
        affected: Affected = (yield from self._ask("POST", "/cancel", body=self.scope.selection)).json()
        return affected

    @call
    def retry(self) -> Steps[Affected]:
        """Run again those that failed or were canceled, and revive their canceled dependents."""
        return fetch(Request("POST", f"{self.scope.path}/retry", body=self.scope.selection, repeatable=False))

    @call
    def info(self) -> Steps[WorkloadInfo]:
        """The state and counts of the whole workload."""
        info: WorkloadInfo = (yield from self._ask("GET", "")).json()
        return info

    @call
    def timeline(self) -> Steps[Timeline]:
        """Where and when the whole workload ran."""
        timeline: Timeline = (yield from self._ask("GET", "/timeline")).json()
        return timeline

    @call
    def report(self) -> Steps[str]:
        """A self-contained HTML page about the whole workload."""
        return (yield from self._ask("GET", "/report")).text

    @call
    def close(self) -> Steps[WorkloadInfo]:
        """Say that nothing more will be added to the workload, so that it can end."""
        info: WorkloadInfo = (yield from self._ask("POST", "/close")).json()
        return info

    @call
    def delete(self) -> Steps[WorkloadInfo]:
        """Forget the whole workload, which must have ended, and free its output."""
        return fetch(Request("DELETE", self.scope.path, repeatable=False))

    def _ask(self, method: str, path: str, **parts: Any) -> Steps[httpx.Response]:
        request = Request(method, self.scope.path + path, **parts)
        return persist(lambda: request, time.monotonic() + self._patience)

    def _output(self, stream: Stream, unit: Named, attempt: int | None, tail: int | None) -> Steps[bytes]:
        path = yield from self._unit_path(unit)
        return (
            yield from self._ask("GET", f"{path}/{stream}", query={"attempt": attempt, "tail": tail})
        ).content

    def _unit_path(self, unit: Named) -> Steps[str]:
        return f"/units/{segment((yield from self._name_of(unit)))}"

    def _name_of(self, unit: Named) -> Steps[str]:
        if unit is None:
            units = yield from UnitCalls.units.steps(self, limit=2)
            if len(units) != 1:
                raise Invalid(
                    f"name a unit of workload {self.scope.id}: there are {'several' if units else 'none'}"
                )
            unit = units[0]
        name = unit if isinstance(unit, str) else unit["name"]
        if not name:
            raise Invalid("the unit's name is empty")
        return name
