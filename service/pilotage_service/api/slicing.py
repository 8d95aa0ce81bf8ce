"""Checks and hashes a huge submission a slice at a time, so that drains and heartbeats keep flowing."""

import asyncio
import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from pilotage.protocol.problems import Invalid
from pilotage.protocol.validation import check_size, validate
from pilotage.protocol.workload import MoreUnits, WorkloadSpec
from pilotage_service.core.units.lifecycle import SLICE
from pilotage_service.engine.collector import Shield

WHOLE_BYTES = 2**20  # checking takes eight times a body's size in memory, so more than this is cut
SLICE_CHARACTERS = 2**18

_MARK = re.compile(r"[ \t\r\n]*([][{}:,])[ \t\r\n]*")
_value_at = json.JSONDecoder().raw_decode


async def validate_units(adapter: TypeAdapter[Any], body: bytearray) -> Any:
    """As `validate`, which also gets whatever is not JSON, since only it knows the line."""
    if len(body) > WHOLE_BYTES:
        check_size(body)
        try:
            return await _in_slices(adapter, body.decode("utf-8-sig"))
        except Invalid as error:
            cause = error.__cause__
            if not isinstance(cause, ValidationError) or cause.errors()[0]["type"] != "json_invalid":
                raise
        except (ValueError, RecursionError):
            pass
    return validate(adapter, body)


async def digest(workload: int | None, body: WorkloadSpec | MoreUnits) -> str:
    units, hashed = body.get("units", []), hashlib.sha256(to_json([workload, {**body, "units": None}]))
    for start in range(0, len(units), SLICE):
        if start:
            await asyncio.sleep(0)
        hashed.update(to_json(units[start : start + SLICE]))
    return hashed.hexdigest()


async def _in_slices(adapter: TypeAdapter[Any], text: str) -> Any:
    units: list[Any] = []
    shield = Shield()
    first = end = _start_of_units(text)
    for start, end in _slices(text, first):
        piece = f'{{"units":[{text[start:end]}]}}'.encode()
        units += validate(adapter, piece, first_unit=len(units))["units"]
        shield.after_slice()
        await asyncio.sleep(0)
    document = validate(adapter, (text[:first] + text[end:]).encode())
    return document | {"units": document["units"] or units}  # of a repeated key, the last counts


def _start_of_units(text: str) -> int:
    at = _past("{", text, 0)
    while True:
        key, at = _value_at(text, at)
        at = _past(":", text, at)
        if key == "units":
            return _past("[", text, at)
        at = _past(",", text, _value_at(text, at)[1])


def _slices(text: str, at: int) -> Iterator[tuple[int, int]]:
    """The start and the end of each run of whole items."""
    start = at
    while True:
        end = _value_at(text, at)[1]
        if not (mark := _MARK.match(text, end)) or mark[1] != ",":
            yield start, end
            return
        at = mark.end()
        if end - start >= SLICE_CHARACTERS:
            yield start, end
            start = at


def _past(expected: str, text: str, at: int) -> int:
    if not (mark := _MARK.match(text, at)) or mark[1] != expected:
        raise ValueError(f"{expected} is missing")
    return mark.end()
