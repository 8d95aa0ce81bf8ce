"""Running `/bin/true` on two slots, on Postgres with fsync on and output kept, beside three peers.

`python -m benchmarks.runners pilotage --help` measures Pilotage alone.
"""

import json
import os
import subprocess
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.report import Row
from benchmarks.runners.__main__ import PEERS
from tests.rig.postgres import binaries

BAG, CHAIN, SINGLES, QUEUE = 10_000, 500, 200, 100_000
SHORT_BAG = 2_000  # for the slower peers

# HyperQueue listens on every address, so peers run in a network that has only loopback.
ISOLATED = ["unshare", "--net", "--map-root-user", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]


async def rows() -> AsyncIterator[Row]:
    if not binaries():
        sys.exit("this benchmark needs the Postgres server (on Debian: postgresql)")
    spawn = measure("spawn", bag=BAG, chain=CHAIN)
    ours = measure("pilotage", bag=BAG, chain=CHAIN, single=SINGLES, queue=QUEUE)
    # HyperQueue's queue is measured in a fresh process, as our service's is.
    hyperqueue = measure("hyperqueue", queue=QUEUE) | measure("hyperqueue", bag=BAG, chain=CHAIN, single=20)
    peers = {"bare spawns": spawn, "HyperQueue": hyperqueue}
    for name, title in {"parsl": "Parsl", "parsl_tuned": "Parsl, tuned", "dask": "Dask"}.items():
        peers[title] = measure(name, bag=SHORT_BAG, chain=CHAIN, single=SINGLES)

    for what, unit, key, rival, target in [
        (f"{BAG:,} units, submit to last result", "/s", "rate", "HyperQueue", {"at_least": 3.2}),
        (f"One hop of a chain of {CHAIN}", "ms", "hop_ms", "bare spawns", {"at_most": 2.5}),
        ("One unit, submit to result", "ms", "single_ms", "Parsl", {"at_most": 1}),
        (f"Submitting {QUEUE:,} distinct units", "s", "queue_s", "HyperQueue", {"at_most": 0.5}),
        ("The service's growth in memory for them", "MB", "growth_mb", "HyperQueue", {"at_most": 0.5}),
        ("All memory then, with the client's, without Postgres", "MB", "total_mb", None, {}),
    ]:
        for name, peer in peers.items():
            if key in peer:
                yield Row(what, unit, ours[key], peer[key], name, **(target if name == rival else {}))


def measure(name: str, **sizes: int) -> dict[str, float]:
    """Each runner gets a process of its own, and the machine to itself."""
    command = [sys.executable, "-m", "benchmarks.runners", name, *(f"--{k}={n}" for k, n in sizes.items())]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])  # Parsl's programs
    result = subprocess.run(
        [*ISOLATED, *command] if name in PEERS else command,
        env=os.environ | {"PATH": path, "PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
        timeout=600,
    )
    if result.returncode:
        sys.exit(f"measuring {name} failed:\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1])
