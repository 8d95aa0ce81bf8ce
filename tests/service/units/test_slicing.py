"""A submission that is checked in slices gets the answer that it would get whole."""

import asyncio
import json

import pytest
from pydantic import TypeAdapter

from pilotage.protocol.problems import Invalid
from pilotage.protocol.validation import validate
from pilotage.protocol.workload import WorkloadSpec
from pilotage_service.api import slicing

ADAPTER = TypeAdapter(WorkloadSpec)
UNITS = [
    {"command": ["é", '"},{"units":[', str(n)], "memory": "2G", "attributes": {"a": [{}, {}]}}
    for n in range(9)
]
TEXT = json.dumps(
    {"name": "units", "pilots": [1], "units": UNITS, "open": True}, indent=1, ensure_ascii=False
)
BODIES = {
    "plain": TEXT,
    "as Windows saves it": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "no units": '{"units": []}',
    "no key": '{"open": true}',
    "a bad unit": json.dumps({"units": [*UNITS, {"command": "true", "core": 2}]}),
    "not a unit": json.dumps({"units": [*UNITS, 7]}),
    "a bad key": TEXT.replace('"open"', '"opne"'),
    "half a character": TEXT.replace('"7"', r'"\ud800"'),
    "a comma too many": json.dumps({"units": UNITS}).replace("}]}}]}", "}]}},]}"),
    "a comma too few": TEXT.replace("  },\n  {", "  }\n  {"),
    "cut short": TEXT[:-3],
    "too deep": '{"units": [' + "[" * 100_000,
}


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(slicing, "WHOLE_BYTES", 0)
    monkeypatch.setattr(slicing, "SLICE_CHARACTERS", 200)
    monkeypatch.setattr("gc.freeze", lambda: None)


@pytest.mark.parametrize("name", BODIES)
async def test_slices_change_no_answer(name):
    body = bytearray(BODIES[name].encode())
    try:
        whole = validate(ADAPTER, body)
    except Invalid as refusal:
        with pytest.raises(Invalid) as sliced:
            await slicing.validate_units(ADAPTER, body)
        assert str(sliced.value) == str(refusal)
    else:
        assert await slicing.validate_units(ADAPTER, body) == whole


async def test_other_work_goes_on_between_slices():
    checking, turns = asyncio.create_task(slicing.validate_units(ADAPTER, bytearray(TEXT.encode()))), 0
    while not checking.done():
        turns += 1
        await asyncio.sleep(0)
    assert turns > 4 and len(checking.result()["units"]) == len(UNITS)
