"""Scenario 26, by each way that an attempt can be cut short; and agents that lose the service."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from pilotage.agent import trees
from pilotage.agent.detach import DETACHED
from tests.rig.proxy import Proxy
from tests.rig.service import PILOTAGE
from tests.rig.wait import until
from tests.rig.workloads import submit, unit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs setsid(1)")


class Family:
    """A unit whose children detach in every way. With `stubborn`, one ignores SIGTERM."""

    def __init__(self, folder):
        self._folder, self._count, self.processes = folder, 0, []

    def unit(self, then="sleep 600", stubborn=False, quiet=False, **keys):
        child = "sh -c 'echo $$ >> pids; exec sleep 600'" + (" >/dev/null 2>&1" if quiet else "")
        starts = [f"setsid {child} &", f"(env -i setsid {child} &);"]
        starts += [] if quiet else [f"{child} &"]
        starts += [f"(trap '' TERM; {child}) &"] if stubborn else []
        self._count = len(starts)
        return unit("family", " ".join([*starts, then]), cwd=str(self._folder), **keys)

    def wait_until_born(self):
        pids = self._folder / "pids"
        until(lambda: pids.exists() and len(pids.read_text().split()) == self._count)
        self.processes = [psutil.Process(int(pid)) for pid in pids.read_text().split()]

    def living(self):
        return list(filter(lives, self.processes))


def lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture
def family(tmp_path):
    yield (family := Family(tmp_path))
    for process in family.living():
        process.kill()


def test_cancel_frees_the_cores_only_when_no_descendant_is_left(service, family):
    service.start_agents("n", cores=1)
    work = submit(service, family.unit(stubborn=True))
    family.wait_until_born()
    statuses = " ".join(f"/proc/{process.pid}/status" for process in family.processes)
    following = submit(service, unit("next", f"! cat {statuses} | grep sleeping"))
    work.do("cancel")
    assert following.wait()["ok"]
    assert not family.living()
    assert work.wait()["counts"] == {"canceled": 1}


def test_a_killed_agent_leaves_no_process_and_no_node(service, family):
    [agent] = service.start_agents("n")
    work = submit(service, family.unit(stubborn=True, rerun=False))
    family.wait_until_born()
    children = psutil.Process(agent.pid).children()
    agent.kill()
    assert work.wait()["counts"] == {"failed": 1}
    assert not family.living()
    assert not service.nodes()
    until(lambda: not any(map(lives, children)))


@pytest.mark.parametrize("stop", [subprocess.Popen.terminate, lambda agent: agent.stdin.close()])
def test_an_agent_that_leaves_reports_its_units_lost(service, family, stop):
    agent = service.spawn("agent", "--lifeline", stdin=subprocess.PIPE)
    work = submit(service, family.unit())
    family.wait_until_born()
    children = psutil.Process(agent.pid).children()
    stop(agent)
    assert agent.wait(30) == 0
    assert not family.living() and not any(map(lives, children))
    assert [attempt["outcome"] for attempt in work.attempts("family")] == ["lost"]
    assert not service.nodes()


@pytest.mark.parametrize("quiet", [False, True])
def test_what_a_unit_leaves_behind_is_killed(cluster, family, gate, quiet):
    work = submit(cluster, family.unit(then=gate.command, quiet=quiet))
    family.wait_until_born()
    gate.open()
    assert work.wait()["ok"]
    until(lambda: not family.living())


def test_a_result_from_an_outage_is_recorded_once_with_its_long_output(service, gate, tmp_path):
    service.start_agents("n")
    work = submit(service, unit("u", f"{gate.command}; seq 100000; echo ran >> runs", cwd=str(tmp_path)))
    work.wait(state="running")
    service.kill()
    gate.open()
    until((tmp_path / "runs").exists)
    service.start()
    assert work.wait()["ok"]
    assert work.output("u").split() == [b"%d" % n for n in range(1, 100_001)]
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_an_attempt_that_was_given_up_is_killed_on_return(make_service, family):
    service = make_service(args=["--lost-after", "2s"])
    with Proxy(service.url) as proxy:
        service.start_agents("n", env={"PILOTAGE_URL": proxy.url, "PILOTAGE_TOKEN": service.token})
        work = submit(service, family.unit(rerun=False))
        family.wait_until_born()
        proxy.hold()
        assert work.wait()["counts"] == {"failed": 1}
        assert family.living() == family.processes
        proxy.cut()
        proxy.restore()
        until(lambda: not family.living())
        assert submit(service, unit("next", cores=2)).wait()["ok"]
        assert [attempt["outcome"] for attempt in work.attempts("family")] == ["lost"]


def test_a_parent_is_signalled_before_its_children(monkeypatch):
    """Or a script whose command dies first could exit before its trap has saved a checkpoint."""
    script = "for _ in $(seq 20); do sleep 600 & done; echo; wait"
    with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True) as shell:
        try:
            shell.stdout.readline()
            tree, signalled = trees.Tree(shell.pid), []
            trees.refresh({1: tree}, range(0))
            monkeypatch.setattr(
                psutil.Process, "send_signal", lambda process, _: signalled.append(process.pid)
            )
            tree.send(signal.SIGTERM)
        finally:
            os.killpg(shell.pid, signal.SIGKILL)
    assert (signalled[0], len(signalled)) == (shell.pid, 21)


def test_a_python_that_cannot_spawn_into_a_session_runs_units_in_their_own_groups(service, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os\n"
        "def like_conda(*args, real=os.posix_spawn, **options):\n"
        "    if options.get('setsid'):\n"
        "        raise NotImplementedError\n"
        "    return real(*args, **options)\n"
        "os.posix_spawn = like_conda\n"
    )
    service.start_agents("conda", env={"PYTHONPATH": str(tmp_path)})
    script = "import os; print(os.getpgrp() == os.getpid(), os.getsid(0) == os.getpid())"
    work = submit(service, unit("u", [sys.executable, "-c", script]))
    assert work.wait()["ok"], work.units()
    assert work.output("u") == b"True False\n"


@pytest.mark.skipif("setsid" not in DETACHED, reason="this Python cannot spawn into a new session")
def test_units_cannot_reach_the_terminal_of_their_agent(service):
    ours, theirs = os.openpty()
    command = ["setsid", "--ctty", PILOTAGE, "agent", "--host", "typed"]
    with subprocess.Popen(command, stdin=theirs, env=service.env) as agent:
        try:
            work = submit(service, unit("u", "echo >/dev/tty"))
            assert work.wait()["counts"] == {"failed": 1}
            assert psutil.Process(agent.pid).terminal()
        finally:
            agent.terminate()
    os.close(ours)
    os.close(theirs)
