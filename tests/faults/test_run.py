"""The short run: one fault of each kind."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults.faults import KINDS, plan
from tests.faults.record import Record
from tests.packaging.containers import can_make_namespaces
from tests.rig.postgres import binaries

ROOT = Path(__file__).parents[2]


@pytest.mark.timeout(600)
@pytest.mark.skipif(not binaries(), reason="needs a Postgres that it may kill")
def test_every_promise_is_kept_through_every_kind_of_fault(tmp_path):
    command = [sys.executable, "-m", "tests.faults", "--folder", tmp_path / "run"]
    assert subprocess.run(command, cwd=ROOT).returncode == 0
    record, is_root = Record.read(tmp_path / "run" / "record.jsonl"), can_make_namespaces()
    struck = {fault["name"] for fault in record.of("fault")}
    assert struck == {kind.name for kind in KINDS if is_root or not kind.needs_root}
    assert record.acknowledged("drain")
    assert any(unit["state"] == "done" for unit in record.endings.values())


def test_a_seed_gives_one_plan():
    assert list(plan(KINDS, 100, seed=7)) == list(plan(KINDS, 100, seed=7)) != list(plan(KINDS, 100, seed=8))


def test_each_planted_bug_still_fits_the_service():
    script = "from tests.faults import patched, promises\nfor bug in promises.PROMISES: vars(patched)[bug]()"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
