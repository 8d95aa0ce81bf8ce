"""The DAGs of PMC's own test suite, run with its flags, and held to its exit statuses and checks."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.pmc.runs import as_rank, pmc

SUITE = Path(__file__).parents[3] / "shared/samples/pmc-suite"
FILES = json.loads((SUITE / "index.json").read_text())["files"] if SUITE.is_dir() else {}
CPUS = sorted(os.sched_getaffinity(0))

# Stand-ins for the programs that the DAGs call, and a `sleep` that spares PM848.dag its two minutes.
SCRIPTS = {
    "test/countargs.sh": "test $# = 3",
    "test/forward.py": 'for name; do eval "echo $name >&\\$$name"; done',
    "test/file_forward.py": 'mkdir -p test/scratch; for file; do echo "${file##*/}" > "$file"; done',
    "test/taskscript.sh": "echo task stdout; echo task stderr >&2; exec /bin/sleep 60",
    "test/hostscript.sh": "echo host stdout; echo host stderr >&2",
    "test/forkscript.sh": "/bin/sleep 60 &",
    "bin/numactl": "grep Cpus_allowed_list /proc/self/status",
    "bin/sleep": "true",
}
LEFT_OUT = {
    "diamond.dag, 0 workers": "with one rank PMC refuses, and Pilotage runs the DAG",
    "sleep.dag --host-cpus 4 --host-script test/hangscript.sh": "test_runs.py has this, with a shorter limit",
}
if len(CPUS) < 4:
    LEFT_OUT["PM953-2.dag --set-affinity"] = "needs 4 CPUs; test_runs.py has this with 2"


def title(dag, run):
    return f"{dag} {run['args']}".strip() + ("" if run["workers"] else ", 0 workers")


RUNS = {title(dag, run): (dag, run) for dag, known in FILES.items() for run in known["suite_runs"]}


def lines(folder, name):
    return (folder / name).read_text().split()


def bound_to(ran):
    return re.search(r"Cpus_allowed_list:\s*(\S+)", ran.out)[1]


CHECKS = {
    "PM848.dag --host-cpus 8": lambda ran, _: ran.counts == [10, 10, 10, 0],
    "PM953-2.dag --set-affinity": lambda ran, _: bound_to(ran) == "0-2",
    "PM953.dag --host-cpus 8": lambda ran, _: "eight 0,1,2,3,4,5,6,7\n" in ran.out,
    "PM954.dag": lambda ran, _: (
        {"PMC_CPUS=3", "PMC_MEMORY=17", "PMC_TASK=foobar", "PMC_RANK=1", "PMC_HOST_RANK=0"}
        < {*ran.out.split()}
    ),
    "cpus.dag --host-cpus 1": lambda ran, _: "no host can run task 'B'" in ran.err,
    "cpuset.dag": lambda ran, _: bound_to(ran) != str(CPUS[0]) or len(CPUS) == 1,
    "cpuset.dag --keep-affinity": lambda ran, _: bound_to(ran) == str(CPUS[0]),
    "diamond.dag -s": lambda ran, _: (
        [task["status"] for task in ran.tasks] == ["0"] * 4 and ran.summary["stat"] == "ok"
    ),
    "diamond.dag -s -r FILE": lambda _, at: lines(at, "FILE")[1::2] == list("ABCD"),
    "diamond.dag --per-task-stdio": lambda _, at: len(list(at.glob("test/[A-D].???.000"))) == 8,
    "diamond.dag --jobstate-log": lambda _, at: lines(at, "test/jobstate.log").count("JOB_SUCCESS") == 4,
    "diamond.dag --monitord-hack": lambda _, at: (
        lines(at, "test/diamond.dag.dagman.out")[-1] == "0" and lines(at, "test/A.out.000")[0] == "A"
    ),
    "fail.dag --monitord-hack": lambda _, at: lines(at, "test/fail.dag.dagman.out")[-1] == "1",
    "file_forward.dag": lambda _, at: all(
        lines(at, f"test/forward.dag.{n}") == [n] * 2 for n in ("foo", "bar")
    ),
    "file_forward_fail.dag": lambda ran, _: "it is not a file" in ran.err,
    "forward.dag": lambda _, at: all(
        lines(at, f"test/forward.dag.{n.lower()}") == [n] * 2 for n in ("FOO", "BAR")
    ),
    "forward_fail.dag": lambda ran, _: "cannot forward to" in ran.err,
    "limit.dag --strict-limits": lambda ran, _: ran.counts == [1, 1, 0, 1],
    "memory.dag --host-memory 99": lambda ran, _: "no host can run task 'B'" in ran.err,
    "priority.dag --host-cpus 2": lambda ran, _: [task["name"] for task in ran.tasks] == list("GIDEON"),
    "sleep.dag --host-cpus 4 --host-script test/hostscript.sh": lambda ran, _: (
        ran.err == "host stdout\nhost stderr\n"
    ),
    "sleep.dag --host-cpus 4 --host-script /bin/false": lambda ran, _: (
        "status 1" in ran.err and not ran.tasks
    ),
    "sleep.dag --host-cpus 4 --host-memory 100": lambda _, at: (
        [line.split(",")[1:4] for line in lines(at, "test/sleep.dag.resource")]
        == [["2", "4", "100"], ["1", "1", "95"], ["2", "4", "100"]]
    ),
    "tries.dag -t 3": lambda ran, _: sorted(task["name"] for task in ran.tasks) == list("ABBBBBCCC"),
    # On a busy machine its three seconds may be over before a task starts. test_runs.py has the output.
    "walltime.dag --host-cpus 2 --max-wall-time 0.05": lambda ran, _: (
        "wall time" in ran.err and not ran.tasks
    ),
}


def run_in(folder, dag, run):
    (folder / "bin").mkdir()
    (folder / "test").mkdir()
    for name, script in SCRIPTS.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    (folder / "test/limit.py").write_text("bytearray(2**24)")
    # As root, the suite's forbidden file could be made.
    (folder / "test" / dag).write_text((SUITE / dag).read_text().replace("/notallowed", "test/limit.py/no"))
    env = as_rank(0, run["workers"] + 1) | {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
    if dag == "PM954.dag":
        env["PMC_HOST_CPUS"] = "3"
    under = [shutil.which("taskset"), "-c", str(CPUS[0])] if dag == "cpuset.dag" else []
    return pmc(folder, *run["args"].split(), f"test/{dag}", env=env, under=under), folder


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    """The selected runs, several at a time, since each is mostly start-up."""
    selected = [
        item.callspec.params["name"] for item in request.session.items if item.module is request.module
    ]
    with ThreadPoolExecutor(3) as pool:
        yield {
            name: pool.submit(run_in, tmp_path_factory.mktemp("suite"), *RUNS[name])
            for name in selected
            if name in RUNS and name not in LEFT_OUT
        }


@pytest.mark.skipif(not RUNS, reason="needs ../shared/samples/pmc-suite")
@pytest.mark.parametrize("name", RUNS or ["absent"])
def test_gives_what_the_suite_expects(outcomes, name):
    if name in LEFT_OUT:
        pytest.skip(LEFT_OUT[name])
    assert CHECKS.keys() <= RUNS.keys()
    ran, folder = outcomes[name].result()
    assert ran.status == (RUNS[name][1]["exit"] != 0), ran
    assert name not in CHECKS or CHECKS[name](ran, folder), ran
