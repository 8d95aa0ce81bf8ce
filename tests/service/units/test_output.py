"""Output is bytes, wherever it is kept."""

import hashlib
import os

import pytest

from pilotage.protocol.limits import MAX_INLINE_OUTPUT
from tests.rig.api import ok, refusal
from tests.rig.wait import until
from tests.rig.workloads import submit, unit


@pytest.mark.parametrize("size", [0, 256, MAX_INLINE_OUTPUT, MAX_INLINE_OUTPUT + 1, 3_000_000])
def test_any_bytes_come_back_as_they_were(cluster, tmp_path, size):
    data = (bytes(range(256)) + os.urandom(size))[:size]
    (tmp_path / "data").write_bytes(data)
    workload = submit(cluster, unit("u", "cat data; tail -c +2 data >&2", cwd=str(tmp_path)))
    assert workload.wait()["ok"]
    assert workload.output("u") == data
    assert workload.output("u", "stderr") == data[1:]
    assert workload.output("u", offset=100) == data[100:]
    assert workload.output("u", tail=100) == data[-100:]
    assert workload.output("u", follow=True) == data


def test_a_browser_is_not_asked_to_show_output_as_a_page(cluster):
    workload = submit(cluster, unit("u", "echo '<script>'"))
    workload.wait()
    assert "html" not in cluster.http.get(f"{workload.unit_path('u')}/stdout").headers["content-type"]


def test_output_can_be_followed_from_before_the_start_to_the_end(cluster, gate):
    cluster.do("drain", "a,b")
    workload = submit(cluster, unit("u", f"echo first; {gate.command}; seq 20000"))
    with cluster.http.stream("GET", f"{workload.unit_path('u')}/stdout?follow=true") as response:
        lines = response.iter_lines()
        cluster.do("undrain", "a")
        assert next(lines) == "first"
        assert workload.output("u") == b"first\n"
        gate.open()
        assert list(lines) == [str(n) for n in range(1, 20001)]


def test_a_blob_goes_with_the_last_workload_that_has_it(cluster, tmp_path):
    (tmp_path / "data").write_bytes(data := os.urandom(100_000))

    def is_stored():
        return any(cluster.home.rglob(f"*{hashlib.sha256(data).hexdigest()[8:]}"))

    first, second = (submit(cluster, unit("u", ["cat", str(tmp_path / "data")])) for _ in range(2))
    assert first.wait()["ok"] and second.wait()["ok"]
    ok(first.delete())
    assert is_stored()
    assert second.output("u") == data
    ok(second.delete())
    until(lambda: not is_stored(), "the blob to be freed")


def test_a_blob_must_match_its_hash(cluster, gate):
    workload, claimed = submit(cluster, unit("u", gate.command)), hashlib.sha256(b"one").hexdigest()
    workload.wait(state="running")
    response = cluster.http.put(f"/v1/blobs/{claimed}?workload={workload.id}", content=b"other")
    assert claimed[:16] in refusal(response, 422)
    assert not any(cluster.home.rglob(f"*{claimed[8:]}"))
