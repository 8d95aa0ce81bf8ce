"""Stores a submission whole or not at all.

A big one is built and stored in slices. Nobody sees it until the last, whose commit sets the
workload's size; descriptions past that size, and workloads left `incoming`, are swept away at start-up.
"""

from collections.abc import Generator, Iterator
from typing import NamedTuple

from pydantic_core import to_json

from pilotage.protocol.problems import Conflict, Invalid
from pilotage.protocol.text import quoted
from pilotage.protocol.units import Submitted
from pilotage.protocol.workload import MoreUnits, WorkloadSpec
from pilotage_service.core.rows import DescriptionRow, IdempotencyRow
from pilotage_service.core.state import State
from pilotage_service.core.units import files
from pilotage_service.core.units.draft import Draft
from pilotage_service.core.units.lifecycle import SLICE, go_live, settle
from pilotage_service.core.units.work import Workload

KEPT_IDEMPOTENCY_KEYS = 100_000
_FILES_A_SLICE = 500

Slices = Generator[None, None, Submitted]


class Idempotency(NamedTuple):
    owner: str
    key: str
    digest: str  # of the request


def submit(state: State, owner: str, spec: WorkloadSpec, once: Idempotency | None = None) -> Slices:
    """Empties the list of units, as `add` does."""
    if earlier := _earlier_reply(state, once):
        return earlier
    options = {
        key: value
        for key, value in spec.items()
        if key not in ("name", "units", "open", "scheduler", "files")
    }
    scheduler, is_open = spec.get("scheduler", "builtin"), spec.get("open", False)
    workload = Workload(0, spec.get("name", ""), owner, scheduler, "incoming", is_open, options, state.now)
    if unknown := [id for id in workload.pilots or () if id > state.settings.get("last_pilot", 0)]:
        raise Invalid(f"pilots: there is no pilot {unknown[0]}")
    draft = Draft(workload, spec.get("units", []), spec.get("files", {}), state.site_values)
    yield from _check(state, owner, draft)

    workload.id = state.settings.get("last_workload", 0) + 1
    workload.name = workload.name or f"workload-{workload.id}"
    state.store_setting("last_workload", workload.id)
    state.out.workloads[workload.id] = workload.row()
    yield from _store(state, draft)
    workload.state = "active"
    return _publish(state, owner, draft, once)


def add(
    state: State, sender: str, workload: Workload, more: MoreUnits, once: Idempotency | None = None
) -> Slices:
    """Nothing else may add to this workload, or close it, until this is over."""
    if earlier := _earlier_reply(state, once):
        return earlier
    if not workload.open:
        raise Conflict(f"workload {workload.id} is closed, so no units can be added")
    draft = Draft(workload, more["units"], more.get("files", {}), state.site_values)
    yield from _check(state, sender, draft)
    yield from _store(state, draft)
    return _publish(state, sender, draft, once)


def forget_keys(state: State, workload_id: int) -> None:
    for key in [key for key, row in state.idempotency.items() if row.workload == workload_id]:
        del state.idempotency[key]
        state.out.idempotency[key] = None


def _check(state: State, sender: str, draft: Draft) -> Iterator[None]:
    brought: set[str] = set()
    for count, (source, file) in enumerate(
        (name, file) for name, listed in draft.files.items() for file in listed
    ):
        if files.checked_data(file) is not None:
            brought.add(file["hash"])
        elif file["hash"] not in brought and (sender, file["hash"]) not in state.uploads:
            raise Invalid(f"the input {quoted(source)} names the file {file['hash']}, which was not uploaded")
        if count % SLICE == SLICE - 1:
            yield
    yield from draft.build()


def _store(state: State, draft: Draft) -> Iterator[None]:
    id = draft.workload.id
    kept: set[str] = set()
    for count, file in enumerate(file for listed in draft.files.values() for file in listed):
        if "data" in file or file["hash"] not in kept:
            files.keep(state, id, file)
            kept.add(file["hash"])
        if count % _FILES_A_SLICE == _FILES_A_SLICE - 1:
            yield
    for first, specs in draft.descriptions.items():
        if first > draft.first:
            yield
        manifest = to_json(draft.files).decode() if draft.files and first == draft.first else None
        state.out.descriptions[id, first] = DescriptionRow(id, first, draft.first, specs, manifest)


def _publish(state: State, sender: str, draft: Draft, once: Idempotency | None) -> Submitted:
    workload = draft.workload
    draft.attach()
    go_live(state, workload, draft.entries)
    settle(state, workload)
    files.drop_uploads(state, ((sender, file["hash"]) for listed in draft.files.values() for file in listed))
    if once:
        row = IdempotencyRow(*once, workload.id, draft.first, len(draft.units), state.now)
        state.idempotency[once.owner, once.key] = state.out.idempotency[once.owner, once.key] = row
        if len(state.idempotency) > KEPT_IDEMPOTENCY_KEYS * 1.01:
            for oldest in list(state.idempotency)[:-KEPT_IDEMPOTENCY_KEYS]:
                del state.idempotency[oldest]
                state.out.idempotency[oldest] = None
    return {"id": workload.id, "units": len(draft.units), "first": draft.first}


def _earlier_reply(state: State, once: Idempotency | None) -> Submitted | None:
    if not once or not (earlier := state.idempotency.get((once.owner, once.key))):
        return None
    if earlier.digest != once.digest:
        raise Conflict(f"the Idempotency-Key {quoted(once.key)} was used for another request")
    return {"id": earlier.workload, "units": earlier.units, "first": earlier.first}
