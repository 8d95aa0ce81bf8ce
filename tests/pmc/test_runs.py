"""`pilotage pmc`: rescue files, stopping, bad input, and launchers."""

import fcntl
import os
import shutil
import signal
import socket
from pathlib import Path

import psutil
import pytest

from pilotage.cli.pmc import host
from pilotage.cli.pmc.ranks import place_in
from pilotage.cli.pmc.tasks import left_to_run
from pilotage.formats import pmc_file
from pilotage.protocol.problems import PilotageError
from tests.pmc.runs import as_rank, finish, pmc, records, start
from tests.rig.service import PILOTAGE
from tests.rig.slurm import session_slurm, slurm  # noqa: F401
from tests.rig.wait import until


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(*lines):
    Path("w.dag").write_text("\n".join(lines))


def meeting(count):
    """Tasks that succeed only by running all at once."""
    wait = f"until [ $(ls met.* | wc -l) = {count} ]; do sleep 0.05; done"
    return [f'TASK t{n} sh -c "echo $PMC_RANK >> met.{n}; {wait}"' for n in range(count)]


def is_gone(pid_file):
    try:
        return psutil.Process(int(Path(pid_file).read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_rescue_file_resumes_a_run(here):
    write(
        "TASK a false", "TASK b echo b", "#@ 7 x y", 'TASK c -t 2 sh -c "test -e fixed || exit 3"', "EDGE a b"
    )
    Path("w.dag.rescue").write_text("\ufeff# by PMC\r\n\r\nDONE a\r\nDONE a")
    Path("w.dag.out.10").write_text("left by a killed run\n")
    first = pmc(here, "w.dag", "-o", "all", "-e", "./all", "--maxfds", 9)
    assert (first.status, first.counts, first.tasks) == (1, [3, 3, 1, 2], [])
    assert "task c failed 2 times" in first.err and "--maxfds has no effect" in first.err
    merged = Path("all").read_text()
    assert merged.endswith("left by a killed run\n") and "b\n[cluster-task name=b, " in merged
    assert [(task["id"], task["status"]) for task in records("task", merged) if "id" in task] == [
        ("7", "768")
    ] * 2
    Path("fixed").touch()
    second = pmc(here, "w.dag", "--no-resource-log")
    assert (second.status, second.counts) == (0, [3, 1, 1, 0])
    assert Path("w.dag.rescue").read_bytes().endswith(b"DONE a\nDONE b\nDONE c")
    third = pmc(here, "w.dag", "-q")
    assert (third.status, third.counts, third.err) == (0, [3, 0, 0, 0], "")
    assert sorted(map(str, Path().glob("w.dag.*"))) == ["w.dag.rescue", "w.dag.resource"]


def test_what_follows_a_task_that_is_left_runs_again():
    tasks = [f"TASK {name} -p {-ord(name)} true" for name in "edcba"]
    units = pmc_file.parse("\n".join([*tasks, "EDGE c d", "EDGE b c", "EDGE a b", "EDGE a d"]))["units"]
    left = left_to_run(units, {"a", "c", "d"})
    assert [(task["name"], task.get("after", [])) for task in left] == [
        ("b", []),
        ("e", []),
        ("c", ["b"]),
        ("d", ["c"]),
    ]


def test_max_failures_ends_a_dag_that_is_submitted_in_parts(here):
    children = (f"TASK t{n} true\nEDGE {f't{n - 1}' if n else 'b'} t{n}" for n in reversed(range(12_000)))
    write(*children, "TASK a -p 1 true", 'TASK b sh -c "kill -9 $$"', "TASK urgent -p 2 true")
    ran = pmc(here, "w.dag", "-m", 1, "--host-cpus", 1, "--per-task-stdio")
    assert (ran.status, ran.counts) == (1, [12_003, 3, 2, 1])
    assert Path("w.dag.rescue").read_text() == "\nDONE urgent\nDONE a"
    assert records("task", Path("b.out.000").read_text())[0]["status"] == "9"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_what_is_done_and_leaves_no_process(here, stop):
    write(
        "TASK a true",
        'TASK b sh -c "echo out; echo err >&2; echo $$ > b; touch b.up; exec sleep 600"',
        "EDGE a b",
    )
    Path("daemon.sh").write_text("#!/bin/sh\nsleep 600 & echo $! > daemon")
    Path("daemon.sh").chmod(0o755)
    run = start(here, "w.dag", env={"PMC_HOST_SCRIPT": "./daemon.sh", "TMPDIR": str(here)})
    until(lambda: Path("b.up").exists() and Path("w.dag.rescue").read_text() == "\nDONE a", "b to start")
    with Path("w.dag").open("r+") as dag, pytest.raises(BlockingIOError):
        fcntl.lockf(dag, fcntl.LOCK_EX | fcntl.LOCK_NB)
    run.send_signal(stop)
    ran = finish(run)
    assert is_gone("b") and is_gone("daemon")
    if stop == signal.SIGTERM:
        assert (ran.status, ran.counts) == (1, [2, 2, 1, 0])
        assert "\nout\n" in ran.out and ran.err.endswith("err\n") and "stopped by SIGTERM" in ran.err
        assert not list(here.glob("pilotage-*"))


def test_a_host_script_has_a_time_limit(here, monkeypatch):
    Path("hang.sh").write_text("#!/bin/sh\nexec sleep 600")
    Path("hang.sh").chmod(0o755)
    monkeypatch.setattr(host, "SCRIPT_SECONDS", 0.1)
    ours, theirs = socket.socketpair()
    with (
        ours,
        theirs,
        pytest.raises(PilotageError, match="ran for more than"),
        host._host_script("./hang.sh", ours),
    ):
        pytest.fail("tasks would have started")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "DAGFILE is missing"),
        (["w.dag", "-t", "0"], "from 1 to 1,001, not '0'"),
        (["w.dag", "--max-wall-time", "1h"], "a number of minutes"),
        (["w.dag", "--set-affinity", "--host-cpus=2"], "cannot go with --host-cpus"),
        (["absent.dag"], "absent.dag: No such file"),
        (["w.dag"], "w.dag: it is locked"),
        (["w.dag", "-n", "-r", "other"], "other:2: the DAG has no task 'z'"),
        (["other"], "other:2: a line starts with TASK"),
    ],
)
def test_bad_input_runs_nothing(here, arguments, cause):
    write("TASK a touch ran")
    Path("other").write_text("\nDONE z")
    with Path("w.dag").open("r+") as dag:
        fcntl.lockf(dag, fcntl.LOCK_EX)
        ran = pmc(here, *arguments)
    assert (ran.status, ran.out) == (1, "") and cause in ran.err
    assert sorted(path.name for path in here.iterdir()) == ["other", "w.dag"]


SRUN = {"SLURM_STEP_NUM_TASKS": "10", "SLURM_STEP_TASKS_PER_NODE": "4(x2),2"}


@pytest.mark.parametrize(
    ("environment", "workers"),
    [
        ({}, None),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, None),  # a batch script
        ({"SLURM_PROCID": "0", "PALS_RANKID": "3"}, "exits"),
        (as_rank(0, 1), None),
        (as_rank(2, 3), "exits"),
        ({"PMI_RANK": "4", "PMI_SIZE": "8", "MPI_LOCALRANKID": "0", "MPI_LOCALNRANKS": "4"}, 4),
        (SRUN | {"SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"}, 3),
        (SRUN | {"SLURM_PROCID": "8", "SLURM_LOCALID": "0", "SLURM_NODEID": "2", "PMI_RANK": "8"}, 2),
        (SRUN | {"SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"} | as_rank(1, 2), "exits"),
    ],
)
def test_each_launcher_gives_a_host_its_workers(environment, workers):
    place = place_in(environment)
    assert (place.workers if place.speaks_for_host else "exits") == workers


@pytest.mark.skipif(not shutil.which("ompi_info"), reason="needs Open MPI")
def test_under_mpiexec_the_dag_runs_once(here):
    write(*meeting(2), "TASK last cat met.0 met.1", "EDGE t0 last", "EDGE t1 last")
    env = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_oob_tcp_if_include": "lo",
    }
    ran = pmc(here, "--host-cpus", 8, "w.dag", env=env, under=["mpiexec", "--oversubscribe", "-n", "3"])
    assert (ran.status, ran.counts, ran.summary["slots"]) == (0, [3, 3, 3, 0], "2"), ran
    assert sorted(line for line in ran.out.splitlines() if line.isdecimal()) == ["1", "2"]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs 2 CPUs")
def test_tasks_see_the_callers_settings_and_their_cpus(here):
    write('TASK a -c 2 sh -c "echo $CUDA_VISIBLE_DEVICES ${OMP_NUM_THREADS-unset} $PMC_AFFINITY $(nproc)"')
    ran = pmc(here, "--set-affinity", "w.dag", env=as_rank(0, 2) | {"CUDA_VISIBLE_DEVICES": "3,5"})
    gpus, threads, cpus, count = ran.out.splitlines()[1].split()
    assert (gpus, threads, len(cpus.split(",")), count) == (
        "3,5",
        os.environ.get("OMP_NUM_THREADS", "unset"),
        2,
        "2",
    )


def test_under_srun_every_host_takes_part(here, slurm):  # noqa: F811
    write(*meeting(3))
    Path("w.dag.invitation").write_text('{"host": "127.0.0.1", "port": 0}')  # of a run that was killed
    srun = f"srun -N2 -n4 --ntasks-per-node=2 {PILOTAGE} pmc --host-cpus 8 w.dag; echo $?"
    slurm.run("sbatch", "-N2", "--ntasks-per-node=2", "-D", here, "-o", "job.log", "--wrap", srun)
    until(lambda: not slurm.jobs(), "the job to end", timeout=120)
    log = Path("job.log").read_text()
    assert log.endswith("\n0\n") and len(records("summary", log)) == 1, log
    hosts = {task["slot"]: task["hostname"] for task in records("task", log)}
    assert hosts["1"] != hosts["2"] == hosts["3"]
    assert sorted(path.read_text() for path in here.glob("met.*")) == ["1\n", "2\n", "3\n"]
    assert not Path("w.dag.invitation").exists()
