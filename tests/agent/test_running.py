"""What a unit sees, and what becomes of its output, with a real agent."""

import os
import sys
from pathlib import Path

import pytest

from pilotage.protocol.limits import MAX_INLINE_OUTPUT, MAX_KEPT_OUTPUT
from tests.rig.workloads import submit, unit

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_a_unit_sees_the_agents_environment_without_its_token(service):
    """Scenario 32."""
    outer = {"PILOTAGE_URL": service.url, "PILOTAGE_TOKEN": service.token, "PATH": "/usr/bin:/bin", "A": "1"}
    service.start_agents("n", env=outer | {"PILOTAGE_INDEX": "9", "OMP_NUM_THREADS": "7"})
    work = submit(
        service, unit("u", ["env"], array="3", cores=2, env={"B": "b{{index}}"}), unit("v", ["env"])
    )
    assert work.wait()["ok"]
    lines = set(work.output("u.3").decode().splitlines())
    assert lines >= {"A=1", "B=b3", "PATH=/usr/bin:/bin", "OMP_NUM_THREADS=7", f"PILOTAGE_WORKLOAD={work.id}"}
    assert lines >= {f"PILOTAGE_{own}" for own in ("UNIT=u.3", "INDEX=3", "ATTEMPT=1", "HOST=n", "CORES=2")}
    assert service.token not in "".join(lines)
    assert b"PILOTAGE_INDEX" not in work.output("v")


@pytest.mark.parametrize("gpus", [["2", "3"], ["GPU-aa", "GPU-bb"]])
def test_each_unit_sees_only_its_own_gpus(service, gate, gpus):
    """Scenario 33."""
    service.start_agents("n", cores=3, env={"CUDA_VISIBLE_DEVICES": ",".join(gpus)})
    command = f'printf %s "${{CUDA_VISIBLE_DEVICES-unset}}"; {gate.command}'
    work = submit(service, unit("g", command, array="0-1", gpus=1), unit("c", command))
    work.wait(state="running")
    gate.open()
    assert work.wait()["ok"]
    assert sorted(work.output(name).decode() for name in ("g.0", "g.1", "c")) == ["", *gpus]


@linux
def test_units_are_pinned_apart_and_ignore_no_signal(service, gate):
    count = min(2, len(os.sched_getaffinity(0)))
    service.start_agents("n", cores=count)
    work = submit(service, unit("u", f"cat /proc/self/status; {gate.command}", array=f"1-{count},9"))
    work.wait(*[f"u.{n + 1}" for n in range(count)], state="running")
    gate.open()
    assert work.wait()["ok"]
    lines = [work.output(f"u.{n + 1}").decode().splitlines() for n in range(count)]
    seen = [dict(line.split(":\t", 1) for line in each if ":\t" in line) for each in lines]
    assert len({int(status["Cpus_allowed_list"]) for status in seen}) == count
    assert all(int(status["SigIgn"], 16) % 2**31 == 0 for status in seen)  # the C library keeps 32 and 33


def test_files_and_programs_are_found_from_the_units_own_folder_and_path(cluster, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/tool").write_text("#!/bin/sh\n/bin/cat; echo err >&2; echo out\n")
    (tmp_path / "bin/tool").chmod(0o755)
    (tmp_path / "in5").write_text("in\n")
    files = {"stdin": "in{{index}}", "stdout": "log{{index}}", "stderr": "./log{{index}}"}
    work = submit(cluster, unit("u", ["tool"], array="5", cwd=str(tmp_path), env={"PATH": "bin"}, **files))
    assert work.wait()["ok"]
    assert (tmp_path / "log5").read_text() == "in\nerr\nout\n"


def test_a_failure_names_its_cause(cluster):
    causes = {
        "no-such-program": {"command": ["no-such-program"]},
        "/no/such/program": {"command": ["/no/such/program"]},
        "/no/such/folder": {"cwd": "/no/such/folder"},
        "/no/such/input": {"stdin": "/no/such/input"},
        "/no/such/output": {"stderr": "/no/such/output"},
        "exit code 3": {"command": "exit 3"},
        "SIGUSR1": {"command": "kill -USR1 $$"},
        "timed out after 0.1 s": {"command": "trap 'exit 0' TERM; sleep 600", "timeout": 0.1},
    }
    work = submit(cluster, *[unit(f"u{n}", **keys) for n, keys in enumerate(causes.values())])
    assert work.wait()["counts"] == {"failed": len(causes)}
    for cause, reason in zip(causes, work.each("reason").values(), strict=True):
        assert cause in reason


def test_a_sandbox_is_kept_only_if_it_holds_files(cluster):
    work = submit(cluster, unit("tidy", "pwd"), unit("messy", "pwd; touch left"))
    assert work.wait()["ok"]
    assert not Path(work.output("tidy").decode().strip()).exists()
    assert Path(work.output("messy").decode().strip(), "left").exists()


def test_output_of_any_size_comes_back_whole(cluster, tmp_path):
    sizes, data = [0, MAX_INLINE_OUTPUT, MAX_INLINE_OUTPUT + 1, 2**20], os.urandom(2**20)
    (tmp_path / "data").write_bytes(data)
    command = "head -c {{index}} data; head -c {{index}} data >&2"
    work = submit(cluster, unit("u", command, array=",".join(map(str, sizes)), cwd=str(tmp_path)))
    assert work.wait()["ok"]
    for size in sizes:
        assert work.output(f"u.{size}") == work.output(f"u.{size}", "stderr") == data[:size]


def test_output_past_the_cap_stays_in_a_file_that_the_record_names(cluster):
    """Scenario 28."""
    work = submit(cluster, unit("u", f"head -c {MAX_KEPT_OUTPUT - 2} /dev/zero; printf keptover"))
    assert work.wait()["ok"]
    assert work.output("u", offset=MAX_KEPT_OUTPUT - 3) == b"\0ke"
    overflow = Path(work.unit("u")["overflow"])
    assert overflow.read_bytes() == b"ptover"
    assert not list(overflow.parent.glob("*.spool"))


def test_output_can_be_followed(cluster, gate):
    work = submit(cluster, unit("u", f"echo one; {gate.command}; echo two"))
    with cluster.http.stream("GET", f"{work.unit_path('u')}/stdout?follow=true") as response:
        lines = response.iter_lines()
        assert next(lines) == "one"
        assert work.output("u") == b"one\n"
        gate.open()
        assert list(lines) == ["two"]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--memory", "lots"], "'lots'"),
        (["--attribute", "Fast"], "NAME=EXPR"),
        (["--gpus", 2], "allows 1 GPU"),
    ],
)
def test_bad_options_are_refused(cluster, args, cause):
    ran = cluster.cli("agent", *args, env={"CUDA_VISIBLE_DEVICES": "0"})
    assert ran.returncode == 2
    assert cause in ran.stderr


def test_an_agent_with_a_wrong_token_says_so_and_exits(cluster):
    ran = cluster.cli("agent", env={"PILOTAGE_URL": cluster.url, "PILOTAGE_TOKEN": "wrong"})
    assert ran.returncode == 1
    assert "does not know this token" in ran.stderr
