import json
import subprocess

import pytest

from tests.rig.service import PILOTAGE


@pytest.fixture
def simulate(tmp_path):
    def call(unit, *options, status=0):
        (tmp_path / "w.json").write_text(json.dumps({"units": [{"command": "true", **unit}]}))
        command = [PILOTAGE, "simulate", "w.json", *options]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr if status else result.stdout

    return call


def test_policies_share_a_table_and_a_picture(simulate, tmp_path):
    options = ["--cores", "2", "--runtime", "1m", "--pre-job-rank", "Cpus", "--pre-job-rank", "-Cpus"]
    lines = simulate({"array": "1-3"}, *options, "--svg", "t.svg").splitlines()
    assert "3 units without a runtime" in lines[1]
    assert [line.split() for line in lines[-2:]] == [
        [rank, "CachedBytes", "3", "0:02:00", "75.0%", "20.0s"] for rank in ("Cpus", "-Cpus")
    ]
    assert "pre-job rank -Cpus" in (tmp_path / "t.svg").read_text()


def test_a_unit_that_can_never_run_is_named(simulate):
    said = simulate({"name": "big", "gpus": 1}, "--cores", "2", status=1)
    assert "1 unit (big) can never run: no node is big enough" in said


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "--inventory R, or with --nodes N --cores N"),
        (["--inventory", "w.json"], "w.json is not a valid R"),
        (["--cores", "1", "--post-job-rank", "1 +"], "--post-job-rank: "),
        (["--cores", "1"], "w.json:1: unit '0': the input 'absent' does not exist"),
    ],
)
def test_bad_input_names_its_cause(simulate, options, cause):
    assert cause in simulate({"inputs": ["absent"]}, *options, status=2)
