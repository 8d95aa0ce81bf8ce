"""Routes for workloads."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Annotated, Any

from fastapi import Query
from pydantic import Field

from pilotage.protocol import units
from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_DOCUMENT_BYTES
from pilotage.protocol.problems import Invalid
from pilotage.protocol.requests import Name, Timeout
from pilotage.protocol.resources import check_name
from pilotage.protocol.workload import Explain, MoreUnits, Numbers, Selection, Wait, WorkloadSpec
from pilotage_service.api.auth import AsUser, AsViewer, Call
from pilotage_service.api.routing import AfterId, AfterUnit, BodyLimit, Limit, QueryModel, new_router
from pilotage_service.api.slicing import digest
from pilotage_service.api.streaming import MessageStream, describe_stream
from pilotage_service.core.scheduling import reasons
from pilotage_service.core.units import control, progress, submission
from pilotage_service.core.units.work import Workload
from pilotage_service.engine import files, workloads
from pilotage_service.engine.workloads import number_of
from pilotage_service.store.workloads import read_workloads

router = new_router("workloads")

_LARGE = BodyLimit(MAX_DOCUMENT_BYTES, has_units=True)
_ONCE: dict[str, Any] = {
    "status_code": 201,
    "openapi_extra": {
        "parameters": [{"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}}]
    },
}


class WorkloadQuery(QueryModel):
    state: units.WorkloadState | None = None
    name: Name | None = None
    owner: Name | None = None
    after: AfterId = None
    limit: Limit = 1000


class SelectionQuery(QueryModel):
    units: list[str] = Field([], description="A unit, an array or a stage. It may be repeated.")
    numbers: Numbers | None = None

    def select(self, workload: Workload) -> IdSet:
        return control.select(workload, Selection(units=self.units or None, numbers=self.numbers))


class UnitQuery(SelectionQuery):
    state: list[units.UnitState] = Field([], description="It may be repeated.")
    after: AfterUnit = None
    limit: Limit = 1000


class WatchQuery(SelectionQuery):
    show: list[units.UnitState] = Field(
        [], description="Send the units that enter this state. It may be repeated."
    )
    after: str | None = Field(None, description="Ignored: a watch always starts with a snapshot.")
    timeout: Timeout | None = None


async def own(call: Call, id: str) -> Workload:
    return await workloads.find_own(call.leader, call.token, number_of(id))


@router.post("/workloads", **_ONCE)
async def submit(call: AsUser, body: Annotated[WorkloadSpec, _LARGE]) -> units.Submitted:
    """Store a workload, whole or not at all."""
    return await _submit(
        call, None, body, partial(submission.submit, call.leader.state, call.token.name, body)
    )


@router.get("/workloads")
async def list_workloads(call: AsViewer, query: Annotated[WorkloadQuery, Query()]) -> units.WorkloadPage:
    await call.leader.committed()
    equal = query.model_dump(include={"state", "name", "owner"}, exclude_none=True)
    rows = await read_workloads(call.leader.database, query.after, query.limit + 1, **equal)
    page = await call.leader.call(
        lambda state: [progress.workload_info(state, call.token, row) for row in rows[: query.limit]]
    )
    return {"workloads": page, "next": page[-1]["id"] if len(rows) > query.limit else None}


@router.get("/workloads/{id}")
async def get_workload(call: AsViewer, id: str) -> units.WorkloadInfo:
    row = await workloads.find_row(call.leader, number_of(id))
    return await call.leader.call(progress.workload_info, call.token, row)


@router.delete("/workloads/{id}")
async def delete_workload(call: AsUser, id: str) -> units.WorkloadInfo:
    """Forget a finished workload, and free its files."""
    row = await workloads.delete(call.leader, call.token, number_of(id))
    return await call.leader.call(progress.workload_info, call.token, row)


@router.get("/workloads/{id}/units")
async def list_units(call: AsUser, id: str, query: Annotated[UnitQuery, Query()]) -> units.UnitPage:
    workload = await own(call, id)
    numbers = _in_states(workload, query.select(workload), query.state)
    return await call.leader.call(progress.unit_page, workload, numbers, query.after, query.limit)


@router.post("/workloads/{id}/units", **_ONCE)
async def add_units(call: AsUser, id: str, body: Annotated[MoreUnits, _LARGE]) -> units.Submitted:
    """Add to an open workload."""
    async with call.leader.lock("grow", number_of(id)):
        workload = await own(call, id)
        add = partial(submission.add, call.leader.state, call.token.name, workload, body)
        return await _submit(call, workload.id, body, add)


@router.post("/workloads/{id}/close")
async def close(call: AsUser, id: str) -> units.WorkloadInfo:
    """Say that no more units will be added, so that the workload can end."""
    async with call.leader.lock("grow", number_of(id)):
        workload = await own(call, id)
        call.leader.apply(control.close, workload)
    return await call.leader.call(progress.workload_info, call.token, workload.row())


@router.post("/workloads/{id}/cancel")
async def cancel(call: AsUser, id: str, body: Selection) -> units.Affected:
    """Running units get SIGTERM, and SIGKILL 5 s later. Canceling everything also closes the workload."""
    async with call.leader.lock("grow", number_of(id)):
        return await call.leader.call(control.cancel, await own(call, id), body)


@router.post("/workloads/{id}/retry")
async def retry(call: AsUser, id: str, body: Selection) -> units.Affected:
    """Run again what did not end `done`, and revive its canceled dependents."""
    return await call.leader.call(control.retry, await own(call, id), body)


@router.post("/workloads/{id}/wait")
async def wait(call: AsUser, id: str, body: Wait) -> units.Waited:
    """Returns once each unit has reached or passed `state`, or has ended."""
    workload = await own(call, id)
    waiting = progress.Waiting(workload, control.select(workload, body), body.state)
    if not waiting.is_over():
        await call.while_connected(call.leader.until(waiting.is_over, body.timeout, workload.id))
    return await call.leader.call(waiting.outcome, body.states)


@router.post("/workloads/{id}/explain")
async def explain(call: AsUser, id: str, body: Explain) -> units.Explanation:
    """Why these units are in the states that they are in."""
    workload = await own(call, id)
    return await call.leader.call(
        reasons.explain, workload, _in_states(workload, control.select(workload, body), body.states)
    )


@router.get("/workloads/{id}/watch", **describe_stream(units.Progress))
async def watch(call: AsUser, id: str, query: Annotated[WatchQuery, Query()]) -> MessageStream:
    """How these units get on, until all have ended."""
    workload = await own(call, id)
    numbers = query.select(workload) if query.units or query.numbers is not None else None
    watched = progress.Watch(workload, numbers, query.show)
    return MessageStream(call, partial(workloads.watch, call.leader, workload.id, watched, query.timeout))


def _in_states(workload: Workload, numbers: IdSet, states: list[units.UnitState]) -> IdSet:
    return numbers & IdSet().union(*(workload.by_state[name] for name in states)) if states else numbers


async def _submit(
    call: Call,
    workload: int | None,
    body: WorkloadSpec | MoreUnits,
    command: Callable[[submission.Idempotency | None], submission.Slices],
) -> units.Submitted:
    leader, once = call.leader, None
    async with AsyncExitStack() as stack:
        if (key := call.header("idempotency-key")) is not None:
            try:
                check_name("Idempotency-Key", key)
            except ValueError as error:
                raise Invalid(str(error)) from None
            once = submission.Idempotency(call.token.name, key, await digest(workload, body))
            await stack.enter_async_context(leader.lock("submit", once.owner, once.key))
        if blobs := {
            f["hash"] for listed in body.get("files", {}).values() for f in listed if "data" not in f
        }:
            await stack.enter_async_context(files.claiming(leader, call.token.name, blobs))
        return await leader.in_slices(command(once))
