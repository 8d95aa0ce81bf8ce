"""examples/cache: a cache-aware pre-job rank cuts the bytes staged."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.rig.service import PILOTAGE

EXAMPLE = Path(__file__).parents[2] / "examples" / "cache"
EACH_ONCE = 32  # MiB


def test_on_real_agents(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path), "PILOTAGE_URL": "not for the example"}
    run = subprocess.run([sys.executable, EXAMPLE / "compare.py"], env=env, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    sent = {words[0]: float(words[-2]) for words in map(str.split, run.stdout.splitlines()[1:])}
    assert EACH_ONCE <= sent["cache-first"] < 0.6 * min(sent["default"], sent["cache-blind"])
    assert not list(tmp_path.iterdir())


def test_in_simulation():
    ranks = [f"--{when}-job-rank={rank}" for when in ("pre", "post") for rank in ("0", "CachedBytes")]
    command = [PILOTAGE, "simulate", "studies.yaml", "--inventory=cluster.json", "--cache-size=8M", "--json"]
    policies = json.loads(subprocess.check_output([*command, *ranks], cwd=EXAMPLE))["policies"]
    blind, default, _, cache_first = (each["bytes_in"] / 2**20 for each in policies)
    assert EACH_ONCE == cache_first < 0.6 * default
    assert default < blind
