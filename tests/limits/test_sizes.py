"""Input at each limit is taken, and input past it is refused, within a cap on memory and processor time.

tests/agent tries the limits on output and forwarded files, and tests/classad those of evaluation.
"""

import json
import subprocess

import pytest

from pilotage.classad.syntax import MAX_DEPTH, MAX_LENGTH
from pilotage.classad.values import MAX_LIST_DEPTH, MAX_STRING_LENGTH
from pilotage.protocol import limits
from pilotage_service.api.limits import MAX_HEAD_BYTES
from tests.rig.api import inventory, ok, refusal
from tests.rig.capped import Wire, capped, head
from tests.rig.furnished import file
from tests.rig.scripted import queue_of
from tests.rig.service import PILOTAGE, Service
from tests.rig.workloads import submit

DRAIN, SUBMIT, DECLARE = "POST /v1/nodes/drain", "POST /v1/workloads", "PUT /v1/inventory"
HASH = "0" * 64


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("sizes") / "home", wrapper=capped(1024, seconds=60)) as service:
        service.load(inventory("n0", "0"))
        submit(service, {"command": "x"})
        yield service
        assert "Traceback" not in service.log


def send(service, call, body):
    method, path = call.split()
    if method == "GET":
        return service.http.get(path, params=body)
    return service.http.request(method, path, content=body if isinstance(body, bytes) else json.dumps(body))


def one(**keys):
    return {"units": [{"command": "x", **keys}]}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def drain(**keys):
    return {"targets": "0", **keys}


EXACT = {
    "id": (limits.MAX_ID, SUBMIT, lambda n: one(array=str(n))),
    "devices": (limits.MAX_DEVICES, DECLARE, lambda n: inventory("n0", "0", cores=f"1-{n}")),
    "cores": (limits.MAX_DEVICES, SUBMIT, lambda n: one(cores=n)),
    "pilot": (limits.MAX_NODES, "PUT /v1/sites/s", lambda n: {"launcher": "l", "defaults": {"nodes": n}}),
    "host": (limits.MAX_HOST_LENGTH, DECLARE, lambda n: inventory("n" * n, "0")),
    "unit name": (limits.MAX_NAME_LENGTH, SUBMIT, lambda n: one(name="n" * n)),
    "holder": (limits.MAX_NAME_LENGTH, DRAIN, lambda n: drain(holder="n" * n)),
    "token name": (limits.MAX_NAME_LENGTH, "POST /v1/tokens", lambda n: {"name": "n" * n, "role": "user"}),
    "reason": (limits.MAX_REASON_LENGTH, DRAIN, lambda n: drain(reason="r" * n)),
    "properties": (
        limits.MAX_PROPERTIES_A_REQUEST,
        "POST /v1/nodes/properties",
        lambda n: drain(add=["p"] * n),
    ),
    "text": (limits.MAX_TEXT_LENGTH, SUBMIT, lambda n: one(command="x" * n)),
    "retries": (limits.MAX_RETRIES, SUBMIT, lambda n: one(retries=n)),
    "placements": (
        limits.MAX_PLACEMENTS,
        "POST /v1/placements",
        lambda n: [{"workload": 0, "unit": 0, "attempt": 1, "ranks": [0]}] * n,
    ),
    "inline file": (
        limits.MAX_INLINE_FILE,
        SUBMIT,
        lambda n: one(inputs=["f"]) | {"files": {"f": [file("", bytes(n))]}},
    ),
    "files": (limits.MAX_FILES, "POST /v1/blobs/missing", lambda n: {"hashes": [HASH] * n}),
    "small files": (limits.MAX_SMALL_FILES, "POST /v1/workloads/1/files", lambda n: {"hashes": [HASH] * n}),
    "attributes": (limits.MAX_ATTRIBUTES, SUBMIT, lambda n: one(attributes={f"a{i}": 1 for i in range(n)})),
    "expression": (MAX_LENGTH, SUBMIT, lambda n: one(rank="1".ljust(n))),
    "expression depth": (MAX_DEPTH, SUBMIT, lambda n: one(rank="!" * (n - 1) + "true")),
    "list depth": (MAX_LIST_DEPTH, SUBMIT, lambda n: one(attributes={"a": nested(n)})),
    "string": (MAX_STRING_LENGTH, SUBMIT, lambda n: one(attributes={"a": "s" * n})),
    "JSON depth": (
        limits.MAX_JSON_DEPTH,
        DECLARE,
        lambda n: inventory("n0", "0") | {"scheduling": nested(n)},
    ),
    "page": (limits.MAX_PAGE, "GET /v1/nodes", lambda n: {"limit": n}),
}


@pytest.mark.parametrize(("limit", "call", "body"), EXACT.values(), ids=EXACT)
def test_the_limit_is_taken_and_one_more_is_not(small, limit, call, body):
    ok(send(small, call, body(limit)))
    assert len(refusal(send(small, call, body(limit + 1)), 422)) < 1000
    assert small.snapshot()


def many(start, item, end, size=limits.MAX_BODY_BYTES):
    return start + item * ((size - 100) // len(item)) + end


def unknown_keys():
    return drain() | dict.fromkeys(map(str, range(500_000)), 0)


PAST = {
    "ranks": (DECLARE, lambda: inventory("n0", f"0-{limits.MAX_NODES}"), "1,048,576"),
    "hosts": (DRAIN, lambda: {"targets": "n[0-999][0-999][0-999]"}, "1,048,576"),
    "idset parts": (DRAIN, lambda: many(b'{"targets": "', b"0,", b'"}'), "2,097,152"),
    "hostlist parts": (DRAIN, lambda: many(b'{"targets": "n[', b"0,", b'0]"}'), "2,097,152"),
    "brackets": (DRAIN, lambda: many(b'{"targets": "n', b"[0]", b'"}'), "255"),
    "units": (SUBMIT, lambda: one(array=f"0-{limits.MAX_UNITS}"), "4,194,304"),
    "unit": (SUBMIT, lambda: one(command=["x" * 2**16] * 32), "2,097,152"),
    "matching": (SUBMIT, lambda: one(attributes={"a": ["s" * 2**16] * 2}), "131,072"),
    "varying": (SUBMIT, lambda: one(array="0-999999", rank="{{index}}".ljust(8000)), "16,777,216"),
    "values": (
        SUBMIT,
        lambda: many(b'{"units": [', b"0,", b"0]}", 2 * limits.MAX_JSON_VALUES + 200),
        "33,554,432",
    ),
    "nesting": (SUBMIT, lambda: many(b"", b"[", b""), "recursion limit"),
    "digits": (SUBMIT, lambda: many(b'{"max_failures": ', b"9", b"}"), "out of range"),
    "bad units": (
        SUBMIT,
        lambda: many(b'{"units": [', b'{"comand": "x"},', b"{}]}", 2**23),
        "did you mean 'command'",
    ),
    "bad arguments": (
        SUBMIT,
        lambda: many(b'{"units": [{"command": [', b"0,", b"0]}]}", 2**23),
        "command[0]",
    ),
    "bad names": (
        "POST /v1/workloads/1/wait",
        lambda: many(b'{"units": [', b"0,", b"0]}", 2**23),
        "units[0]",
    ),
    "unknown keys": (DRAIN, unknown_keys, "500,000"),
}


@pytest.mark.parametrize(("call", "body", "named"), PAST.values(), ids=PAST)
def test_input_that_would_cost_gigabytes_is_refused(small, call, body, named):
    assert named in refusal(send(small, call, body()), 422)


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (DRAIN, limits.MAX_BODY_BYTES),
        (SUBMIT, limits.MAX_DOCUMENT_BYTES),
        (f"PUT /v1/blobs/{HASH}", limits.MAX_BLOB_BYTES),
    ],
)
def test_a_body_that_is_too_large_is_refused_before_it_comes(small, call, limit):
    wire = Wire(small, head(*call.split(), small.token, Content_Length=limit + 1))
    assert wire.status() == 413 and wire.until(f"{limit:,}".encode())


def test_a_url_has_half_the_room_of_a_head(small):
    fits, too_long = (Wire(small, head("GET", "/".ljust(MAX_HEAD_BYTES // 2 + n, "a"))) for n in (-1, 0))
    assert fits.status() == 404
    assert too_long.status() == 400 and b"problem+json" in too_long.rest()


def test_a_host_has_only_so_many_windows(small):
    for number in range(limits.MAX_WINDOWS):
        small.do("drain", "0", at=4e9 + number)
    assert "100" in refusal(small.post("drain", "0", at=5e9), 422)


def test_only_so_many_cached_files_count(small, scripted_agent):
    scripted_agent(
        small, "hoarder", cached=[f"{n:016x}" for n in range(limits.MAX_CACHED_FILES + 1)]
    ).connect()
    with queue_of(small, "any") as queue:
        snapshot = str(next(queue))
    assert (
        f"{limits.MAX_CACHED_FILES - 1:016x}" in snapshot
        and f"{limits.MAX_CACHED_FILES:016x}" not in snapshot
    )


def aliases(count, width):
    return "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * width}]\n" for n in range(count))


@pytest.mark.parametrize(
    ("text", "named"),
    [(aliases(30, 9), "256 MiB"), (aliases(5000, 1), "32 levels"), (None, "256 MiB")],
    ids=["wide", "deep", "large"],
)
def test_a_file_that_is_or_would_grow_too_large(tmp_path, text, named):
    with (path := tmp_path / "w.yaml").open("w") as opened:
        opened.write(f"units: [{{command: x}}]\n{text}") if text else opened.truncate(2**36)
    done = subprocess.run(
        [*capped(512, seconds=10), PILOTAGE, "convert", path, "--to", "json"], capture_output=True, text=True
    )
    assert done.returncode == 2 and named in done.stderr, done.stderr
