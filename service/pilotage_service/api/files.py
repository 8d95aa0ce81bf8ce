"""Routes for staged files."""

import re
from base64 import b64encode
from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from pilotage.protocol.files import MissingBlobs, OutputPage, SmallFiles
from pilotage.protocol.limits import MAX_BLOB_BYTES, MAX_SMALL_FILES, MAX_UNITS
from pilotage.protocol.problems import Forbidden, Invalid, NotFound
from pilotage.protocol.workload import FewHashes, Hash, Hashes
from pilotage_service.api.auth import AsAgent, AsAgentOrSite, AsUser, AsUserOrAgent, Call
from pilotage_service.api.routing import AfterUnit, Limit, QueryModel, new_router
from pilotage_service.api.streaming import ByteStream
from pilotage_service.api.workloads import SelectionQuery, own
from pilotage_service.core.units import files
from pilotage_service.core.units.control import unit_named
from pilotage_service.engine.files import claiming, put
from pilotage_service.store.files import read_file, read_inline

router = new_router("files")


class Purpose(QueryModel):
    workload: int | None = Field(None, description="From an agent: the workload that the file is for.")


class Need(QueryModel):
    workload: int = Field(ge=1, lt=2**62)
    unit: int | None = Field(None, ge=0, le=MAX_UNITS, description="From an agent: the unit that needs it.")
    pilot: int | None = Field(None, description="From a site: the pilot that will need it.")


class SmallNeeds(QueryModel):
    workload: int = Field(ge=1, lt=2**62)
    hash: list[Hash] = Field(max_length=MAX_SMALL_FILES, description="It may be repeated.")
    unit: list[Annotated[int, Field(ge=0, le=MAX_UNITS)]] = Field(
        description="For each hash, a unit that needs it."
    )


class OutputQuery(SelectionQuery):
    after: AfterUnit = None
    limit: Limit = 1000


@router.post("/blobs/missing")
async def missing_blobs(call: AsUser, body: Hashes) -> MissingBlobs:
    """Which of these files the caller must upload before a submission can name them."""
    async with claiming(call.leader, call.token.name, set(body.hashes)) as missing:
        await call.leader.committed()
    return {"missing": sorted(missing)}


@router.put("/blobs/{hash}", status_code=201)
async def put_blob(call: AsUserOrAgent, hash: Hash, query: Annotated[Purpose, Query()]) -> dict[str, int]:
    """Store the body under its SHA-256. An upload that no submission names is dropped after a day."""
    if call.token.role == "agent" and query.workload is None:
        raise Forbidden("an agent may store files only for a workload")
    return {"size": await put(call.leader, call.token, hash, query.workload, call.body(MAX_BLOB_BYTES))}


@router.get("/blobs/{hash}", response_class=ByteStream)
async def get_blob(call: AsAgentOrSite, hash: Hash, query: Annotated[Need, Query()]) -> Response:
    """An input of a unit that the caller runs, or stages ahead. `Range: bytes=N-` resumes a large one."""
    call.leader.apply(files.check_reader, call.token, hash, query.workload, query.unit, query.pilot)
    return await _content(call, query.workload, hash)


@router.get("/blobs")
async def get_small_blobs(call: AsAgent, query: Annotated[SmallNeeds, Query()]) -> SmallFiles:
    """Many small inputs at once."""
    if len(query.unit) != len(query.hash):
        raise Invalid(
            f"there are {len(query.hash)} of hash and {len(query.unit)} of unit, which must pair up"
        )
    for hash, unit in zip(query.hash, query.unit, strict=True):
        call.leader.apply(files.check_reader, call.token, hash, query.workload, unit, None)
    return await _small_files(call, query.workload, query.hash)


@router.get("/workloads/{id}/outputs")
async def list_outputs(call: AsUser, id: str, query: Annotated[OutputQuery, Query()]) -> OutputPage:
    """The outputs of each unit's latest attempt, even if it failed."""
    workload = await own(call, id)
    return await call.leader.call(
        files.output_page, workload, query.select(workload), query.after, query.limit
    )


@router.post("/workloads/{id}/files")
async def read_small_files(call: AsUser, id: str, body: FewHashes) -> SmallFiles:
    """Many small files at once, which a request for each would take far longer to bring."""
    return await _small_files(call, (await own(call, id)).id, body.hashes)


@router.get("/workloads/{id}/units/{name:path}/outputs/{path:path}", response_class=ByteStream)
async def get_output(call: AsUser, id: str, name: str, path: str) -> Response:
    workload = await own(call, id)
    while name not in workload.named and "/outputs/" in name:  # the route splits at the last one
        name, _, folder = name.rpartition("/outputs/")
        path = f"{folder}/outputs/{path}"
    if name.endswith("/outputs") and name not in workload.named:
        name, path = name.removesuffix("/outputs"), f"outputs/{path}"
    file = await call.leader.call(lambda _: files.output_named(unit_named(workload, name), path))
    return await _content(call, workload.id, file["hash"])


async def _small_files(call: Call, workload: int, hashes: list[str]) -> SmallFiles:
    found = await read_inline(call.leader.database, workload, hashes)
    return {"data": {hash: b64encode(data).decode() for hash, data in found.items()}}


async def _content(call: Call, workload: int, hash: str) -> Response:
    row = await read_file(call.leader.database, workload, hash)
    if row is None:
        raise NotFound(f"workload {workload} has no file {hash}")
    if row.inline:
        return Response(
            row.data, headers={"X-Content-Type-Options": "nosniff"}, media_type=ByteStream.media_type
        )
    blobs = call.leader.blobs
    size = await blobs.size(hash)
    rest = re.fullmatch(r"bytes=([0-9]{1,15})-", call.header("range") or "")  # HTTP lets others be ignored
    if not rest or (start := int(rest[1])) >= size or call.header("if-range"):
        return ByteStream(call, blobs.read(hash), size=size)
    response = ByteStream(call, blobs.read(hash, start), 206, size - start)
    response.headers["Content-Range"] = f"bytes {start}-{size - 1}/{size}"
    return response
