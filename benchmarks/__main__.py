"""Run benchmarks and print their rows as Markdown. Exits 1 if a target is missed."""

import argparse
import importlib
import sys
import time
from pathlib import Path

import uvloop

from benchmarks.report import HEADER, hardware

NAMES = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "def rows(" in path.read_text()
)


async def run(name: str) -> bool:
    """Print one module's table, and say whether it met every target."""
    print(f"\n## {name}\n\n{HEADER}", flush=True)
    start, missed = time.monotonic(), False
    async for row in importlib.import_module(f"benchmarks.{name}").rows():
        print(row.markdown(), flush=True)
        missed |= row.met is False
    print(f"\n`python -m benchmarks {name}` took {time.monotonic() - start:.0f} s.")
    return not missed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)} (default: all)")
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"no benchmark is named {unknown[0]!r}: choose from {', '.join(NAMES)}")
    print(hardware())
    met = [uvloop.run(run(name)) for name in names]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
