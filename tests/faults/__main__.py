"""Strike Pilotage with faults under load, and check that it kept its promises."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.faults.faults import KINDS, plan
from tests.faults.isolation import enter_namespaces, is_isolated
from tests.faults.promises import PROMISES, breaches
from tests.faults.run import Run
from tests.packaging.containers import can_make_namespaces
from tests.rig.postgres import binaries

_SHOWN = 5  # breaches of each promise


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--count", type=int, default=len(KINDS), help="default: one fault of each kind")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--bug", choices=PROMISES, help="plant a bug; succeed only if this promise breaks")
    parser.add_argument("--folder", type=Path, help="a new folder for the record and the logs")
    options = parser.parse_args()
    if options.count < 1:
        parser.error("--count must be at least 1")
    if options.folder and options.folder.exists():
        parser.error(f"{options.folder} exists already")
    if not binaries():
        parser.error("it needs the Postgres server's programs, to start one that it may kill")
    if not is_isolated() and can_make_namespaces():
        enter_namespaces()

    kinds = [kind for kind in KINDS if is_isolated() or not kind.needs_root]
    if left_out := [kind.name for kind in KINDS if kind not in kinds]:
        print(f"Left out, since they need root and namespaces: {'; '.join(left_out)}")
    folder = (options.folder or Path(tempfile.mkdtemp(prefix="pilotage-record-"))).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    record = Run(folder, options.seed, options.bug).through(plan(kinds, options.count, options.seed))
    found = breaches(record)
    report(record, found)
    print(f"\nSeed {options.seed}. Lines are those of {folder / 'record.jsonl'}; the logs are beside it.")
    return not found[options.bug] if options.bug else any(found.values())


def report(record, found):
    calls, units = record.of("call"), record.endings.values()
    print(f"\n{len(record.of('healed'))} faults")
    print(f"{len(calls)} requests, of which {sum(call['in_doubt'] for call in calls)} were repeated")
    terms = {message["cursor"].partition("-")[2] for message in record.replay.values()}
    print(
        f"{len(record.of('message'))} messages read, of {len(record.replay)} events by {len(terms)} leaders"
    )
    print(_tally("units", (unit["state"] for unit in units)))
    print(_tally("attempts", (outcome for unit in units for outcome in unit["outcomes"])))
    print(_tally("pilots", (pilot["state"] for pilot in record.of("pilot"))), end="\n\n")
    for name, each in found.items():
        print(f"{name:24} {f'BROKEN {len(each)} times' if each else 'kept'}")
        for line, sentence in each[:_SHOWN]:
            print(f"    line {line}: {sentence}")


def _tally(what, states):
    counts = Counter(states)
    return f"{counts.total()} {what}: {', '.join(f'{n} {state}' for state, n in counts.most_common())}"


sys.exit(int(main()))
