"""Matchmaking alone, in CPU time: the evaluator beside HTCondor's, and the scheduler with no service.

The scheduler gets one snapshot, and the clock runs from then until its last placement. Nodes have 8
cores, one of 4 memory sizes and one of 10 racks. Units come in a shuffled order, ask for one of 4 memory
sizes and prefer one of 5 racks; equal ones form a group, as in the service's stream. With inputs no two
are equal: each reads two files of its own, each of which two nodes hold, and one that all units share.
"""

import gc
import os
import random
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from benchmarks.report import Row
from benchmarks.timing import medians
from pilotage.classad import attribute, compiled
from pilotage.protocol.idset import IdSet
from pilotage.scheduler import Scheduler
from pilotage.scheduler.ads import DEFAULT_RANKS

NODES, UNITS, EVALUATIONS, ROUNDS = 1000, 5000, 20_000, 5

FIVE_CLAUSES = (
    'TARGET.Arch == "x86_64" && TARGET.OpSys == "linux" && TARGET.Memory >= RequestMemory'
    " && TARGET.Cpus >= RequestCpus && TARGET.HasScratch"
)
MY = {"RequestMemory": "2048", "RequestCpus": "2", "Owner": '"ada"'}
TARGET = {"Arch": '"X86_64"', "OpSys": '"LINUX"', "Memory": "16384", "Cpus": "8", "HasScratch": "true"}
READS_THE_UNIT = "(Rack == TARGET.Near) * 1000000 - (Memory - TARGET.RequestMemory)"
READS_THE_CACHE = "CachedBytes * 1.0 / TARGET.InputBytes"


async def rows() -> AsyncIterator[Row]:
    evaluators = partial(rate_of, our_evaluation()), partial(rate_of, their_evaluation())
    ours, theirs = await medians(*evaluators, rounds=ROUNDS)
    yield Row("Evaluating a five-clause requirement", "/s", ours, theirs, "htcondor", at_least=3)
    for what, rank, target in [
        ("a pre-job rank that reads the unit", READS_THE_UNIT, 20_000),
        ("their own inputs and a rank on CachedBytes", READS_THE_CACHE, 5000),
    ]:
        small, large = await medians(*(partial(seconds_to_place, n, rank) for n in (1, 10)), rounds=ROUNDS)
        yield Row(
            f"Placing {UNITS:,} units on {NODES:,} nodes, with {what}", "/s", UNITS / small, at_least=target
        )
        yield Row("The same with ten times the nodes and units", "s", large, small, "as above", at_most=15)


def our_evaluation() -> Callable[[], object]:
    my, target = ({name.lower(): attribute(text) for name, text in ad.items()} for ad in (MY, TARGET))
    return partial(compiled(FIVE_CLAUSES).evaluate, my, target)


def their_evaluation() -> Callable[[], object]:
    os.environ["CONDOR_CONFIG"] = "ONLY_ENV"
    import classad2

    my, target = (classad2.ClassAd({n: classad2.ExprTree(t) for n, t in ad.items()}) for ad in (MY, TARGET))
    return partial(classad2.ExprTree(FIVE_CLAUSES).eval, my, target)


async def rate_of(evaluate: Callable[[], object]) -> float:
    assert evaluate() is True
    started = time.process_time()
    for _ in range(EVALUATIONS):
        evaluate()
    return EVALUATIONS / (time.process_time() - started)


async def seconds_to_place(scale: int, pre_job_rank: str) -> float:
    message = snapshot(NODES * scale, UNITS * scale, with_inputs=pre_job_rank == READS_THE_CACHE)
    scheduler, placed, threshold = Scheduler({"pre_job_rank": pre_job_rank}), 0, gc.get_threshold()
    gc.collect()  # the last round's scheduler
    gc.set_threshold(50_000, 20, 100)  # as in the service
    started = time.process_time()
    scheduler.feed(message)
    while scheduler.is_behind:
        placed += len(scheduler.propose(0))
    seconds = time.process_time() - started
    gc.set_threshold(*threshold)
    assert placed == UNITS * scale
    return seconds


def snapshot(nodes: int, units: int, with_inputs: bool) -> Any:
    rng = random.Random(0)
    sizes = [{"rank": rank, "cores": 8, "gpus": 0, "memory": 32_768 << rank % 4} for rank in range(nodes)]
    traits: dict[str, Any] = {"properties": [], "pilot": None, "site": None, "values": [], "closes": None}
    cached: list[dict[str, Any]] = [{"rank": rank, "add": [], "remove": []} for rank in range(nodes)]
    kinds: dict[tuple[int, int, int], IdSet] = {}
    for unit in range(units):
        kinds.setdefault((512 << rng.randrange(4), rng.randrange(5), unit * with_inputs), IdSet()).add(unit)
    ready = []
    for id, ((memory, near, _), members) in enumerate(kinds.items()):
        needs = {"cores": 1, "gpus": 0, "memory": memory, "priority": 0, "nodes": 1}
        group = {"id": id, "workload": 1, "owner": "ada", "attempt": 1, "avoid": None, "pilots": None}
        group |= {"needs": needs | {"runtime": None, "rerun": True, "values": []}, "units": str(members)}
        group["attributes"] = {"Near": near}
        if with_inputs:
            files = {f"{id}-{n}": rng.randrange(2**20, 2**30) for n in range(2)}
            for file in files:
                for holder in rng.sample(cached, 2):
                    holder["add"].append(file)
            files["shared"] = 2**20
            group |= {"files": files, "input_bytes": sum(files.values())}
        ready.append(group)
    return {
        "type": "snapshot",
        "seq": 0,
        "nodes": [
            size | traits | {"host": f"n{rank}", "up": True, "attributes": {"Rack": str(rank % 10)}}
            for rank, size in enumerate(sizes)
        ],
        "free": [size | {"queue": 0, "busy_until": 0} for size in sizes],
        "cached": cached,
        "ranks": DEFAULT_RANKS,
        "ready": ready,
    }
