"""Which workloads use which files, and who may send or read one. Knowing a hash gives no access."""

import hashlib
import re
from base64 import b64decode
from collections.abc import Iterable

from pilotage.protocol.files import File, OutputPage, inside
from pilotage.protocol.idset import IdSet
from pilotage.protocol.limits import MAX_BLOB_BYTES, MAX_INLINE_FILE
from pilotage.protocol.problems import Forbidden, Invalid, NotFound
from pilotage.protocol.text import quoted
from pilotage_service.core.paging import page_of
from pilotage_service.core.rows import FileRow, TokenRow, UploadRow
from pilotage_service.core.state import State
from pilotage_service.core.units import staging
from pilotage_service.core.units.work import ON_A_NODE, Unit, Workload

UPLOAD_SECONDS = 86_400.0  # how long an upload is kept for a submission to use it
HASH = re.compile(r"[0-9a-f]{64}")


def checked_data(file: File) -> bytes | None:
    """The data that a file brings, if any, once the file is known to be sound."""
    name = quoted(file["path"] or file["hash"])
    try:
        if file["path"]:
            file["path"] = inside(file["path"])
        if (
            not HASH.fullmatch(file["hash"])
            or not 0 <= file["size"] <= MAX_BLOB_BYTES
            or len(file["path"]) > 4096
        ):
            raise ValueError("its hash, its size or its path is out of range")
        if "data" not in file:
            return None
        data = b64decode(file["data"], validate=True)
        if len(data) > MAX_INLINE_FILE:
            raise ValueError(f"a file of more than {MAX_INLINE_FILE:,} bytes must be uploaded")
        if (hashlib.sha256(data).hexdigest(), len(data)) != (file["hash"], file["size"]):
            raise ValueError("its data does not match its hash and size")
    except ValueError as error:
        raise Invalid(f"the file {name}: {error}") from None
    return data


def keep(state: State, workload: int, file: File) -> None:
    """Record that the workload uses a checked file. The file is left without its data."""
    data = b64decode(file.pop("data")) if "data" in file else None
    state.out.files[workload, file["hash"], data is not None] = FileRow(
        workload, file["hash"], data is not None, data
    )


def note_upload(state: State, owner: str, hashes: Iterable[str]) -> None:
    for hash in hashes:
        state.uploads[owner, hash] = state.out.uploads[owner, hash] = UploadRow(owner, hash, state.now)


def drop_uploads(state: State, keys: Iterable[tuple[str, str]]) -> None:
    for key in list(keys):
        if state.uploads.pop(key, None):
            state.out.uploads[key] = None


def unit_of_agent(state: State, caller: TokenRow, workload_id: int, number: int | None) -> Unit:
    """An agent's token reaches a workload's files only through a unit that one of its agents has."""
    if workload := state.workloads.get(workload_id):
        for name in ON_A_NODE:
            held = workload.by_state[name]
            for candidate in held if number is None else held & IdSet([number]):
                unit = workload.units[candidate]
                if unit.agent and unit.agent.owner == caller.name:
                    return unit
    raise Forbidden(f"no agent of {caller.name} has such a unit of workload {workload_id}")


def note_output(state: State, caller: TokenRow, workload_id: int, hash: str) -> None:
    unit = unit_of_agent(state, caller, workload_id, None)
    keep(state, unit.workload.id, {"path": "", "hash": hash, "size": 0})


def check_reader(
    state: State, caller: TokenRow, hash: str, workload: int, unit: int | None, pilot: int | None
) -> None:
    if pilot is None:
        if unit is not None and hash in (unit_of_agent(state, caller, workload, unit).reads or ()):
            return
    elif (found := state.pilots.get(pilot)) and state.sites[found.site].owner == caller.name:
        wanted = found.prefetch.get(hash)
        if wanted and wanted["workload"] == workload:
            return
    raise Forbidden(f"{caller.name} has no unit that needs the file {hash}")


def output_named(unit: Unit, path: str) -> File:
    for file in staging.stored_files(unit.outputs):
        if file["path"] == path:
            return file
    raise NotFound(f"unit {quoted(unit.name)} is {unit.state}, and has no output {quoted(path)}")


def output_page(
    state: State, workload: Workload, numbers: IdSet, after: int | None, limit: int
) -> OutputPage:
    page, next = page_of(numbers, after, limit)
    units = (workload.units[number] for number in page)
    return {
        "outputs": [{"unit": u.name, **file} for u in units for file in staging.stored_files(u.outputs)],
        "next": next,
    }
