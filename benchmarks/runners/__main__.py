"""Measure one runner, and print the figures as JSON. For profiling: `pilotage --bag 10000`."""

import argparse
import importlib
import json
import socket
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

PEERS = ["hyperqueue", "parsl", "parsl_tuned", "dask"]


def measure(name: str, bag: int, chain: int, single: int, queue: int) -> dict[str, float]:
    start = importlib.import_module(f"benchmarks.runners.{name}").start
    figures = {}
    if bag or chain or single:
        with TemporaryDirectory() as folder, start(Path(folder)) as runner:
            runner.bag(50)  # a warm-up
            if bag:
                figures["rate"] = bag / runner.bag(bag)
            if chain:
                figures["hop_ms"] = runner.chain(chain) / chain * 1000
            if single:
                figures["single_ms"] = median(runner.chain(1) for _ in range(single)) * 1000
    if queue:
        with TemporaryDirectory() as folder, start(Path(folder), working=False) as runner:
            before = runner.memory()
            figures["queue_s"] = runner.queue(queue)
            after = runner.memory()
            figures["growth_mb"], figures["total_mb"] = (after[0] - before[0]) / 1e6, after[1] / 1e6
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.runners", description=__doc__)
    parser.add_argument("name", choices=["pilotage", "spawn", *PEERS])
    parser.add_argument("--bag", type=int, default=0, metavar="UNITS", help="run independent units")
    parser.add_argument("--chain", type=int, default=0, metavar="UNITS", help="run each after the last")
    parser.add_argument("--single", type=int, default=0, metavar="ROUNDS", help="run one unit at a time")
    parser.add_argument("--queue", type=int, default=0, metavar="UNITS", help="submit, with nothing running")
    options = parser.parse_args()
    if options.name in PEERS and [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("a peer may listen on every address: run it through `python -m benchmarks units`")
    print(json.dumps(measure(**vars(options))))


if __name__ == "__main__":
    main()
