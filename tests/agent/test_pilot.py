"""An agent in a pilot: the site's values, several nodes, the walltime, and how it ends."""

import json
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from tests.agent.files import outputs, sha256, uploaded
from tests.rig.api import ok
from tests.rig.ports import reserve_port
from tests.rig.wait import until
from tests.rig.workloads import submit, unit

RESUMES = "[ -e state ] && exec cat state; trap 'echo saved > state; exit' TERM; echo $$; sleep 600 & wait"


def process_of(work, name):
    """For a unit that prints its process id."""
    work.wait(name, state="running")
    return int(until(lambda: work.output(name), "its first line"))


def test_site_values_arrive_intact_and_a_missing_one_is_named(service, make_pilot):
    odd = "a 'b' \"c\" $d > {{index}}"
    make_pilot(values={"odd": odd, "out": "x > y"}).start()
    work = submit(
        service,
        unit("u", ["printf", "%s|", "{{site.odd}}", "{{index}}"], array="4"),
        unit(
            "v",
            'printf %s "$A"',
            env={"A": "{{site.odd}}"},
            stdout="{{site.out}}",
            outputs=["{{site.out}} > o"],
        ),
        unit("w", "echo {{site.absent}}"),
    )
    assert work.wait()["counts"] == {"done": 2, "failed": 1}
    assert work.output("u.4").decode() == f"{odd}|4|"
    assert outputs(work, "v") == {"o": odd.encode()}
    assert "{{site.absent}}" in work.unit("w")["reason"]


def test_a_multi_node_unit_gets_its_hosts_and_is_not_pinned(service, make_pilot):
    pilot = make_pilot(nodes=2, cores=1)
    pilot.start("p", cores=1), pilot.start("q", cores=1)
    command = 'echo $PILOTAGE_HOST $PILOTAGE_NODES; cat "$PILOTAGE_HOSTFILE"; env -u OMP_NUM_THREADS nproc'
    work = submit(service, unit("u", command, nodes=2))
    assert work.wait()["ok"]
    host, count, first, second, cpus = work.output("u").decode().split()
    assert (count, first, {first, second}, int(cpus)) == ("2", host, {"p", "q"}, len(os.sched_getaffinity(0)))
    assert not list(pilot.scratch.glob("agents/*/*"))


def test_at_walltime_the_checkpoint_goes_to_the_next_attempt(service, make_pilot):
    pilot = make_pilot(walltime=100)
    work = submit(service, unit("u", RESUMES, checkpoint=["state"]))
    pilot.started_file.touch()
    os.utime(pilot.started_file, (time.time() - 85,) * 2)  # it closes in 5 s
    assert pilot.start().wait(30) == 0
    assert pilot.info()["state"] == "done"
    make_pilot().start("q")
    assert work.wait()["ok"]
    assert work.output("u") == b"saved\n"
    assert [attempt["outcome"] for attempt in work.attempts("u")] == ["expired", "done"]


def test_sigterm_to_the_agent_saves_the_checkpoint_too(service, make_pilot):
    agent = make_pilot().start()
    work = submit(service, unit("u", RESUMES, checkpoint=["state"]))
    process_of(work, "u")
    agent.terminate()
    assert agent.wait(30) == 0, agent.stderr.read()
    make_pilot().start("q")
    assert work.wait()["ok"]
    assert work.output("u") == b"saved\n"


def test_a_unit_that_dies_just_before_its_agent_is_lost_and_not_failed(service, make_pilot):
    """Scenario 23."""
    agent = make_pilot().start()
    work = submit(service, unit("u", "echo $$; [ $PILOTAGE_ATTEMPT = 2 ] || exec sleep 600"))
    os.kill(pid := process_of(work, "u"), signal.SIGKILL)
    until(lambda: not psutil.pid_exists(pid), "the agent to reap it")
    agent.terminate()
    assert agent.wait(30) == 0, agent.stderr.read()
    make_pilot().start("q")
    assert work.wait()["ok"]
    assert [attempt["outcome"] for attempt in work.attempts("u")] == ["lost", "done"]
    alone = submit(service, unit("v", "kill -KILL $$"))
    assert alone.wait()["counts"] == {"failed": 1}


def test_an_agent_ends_with_its_pilot(service, make_pilot):
    pilot = make_pilot()
    agent = pilot.start()
    pid = process_of(submit(service, unit("u", "echo $$; touch x; exec sleep 600", outputs=["x"])), "u")
    ok(service.http.post(f"{pilot.path}/cancel"))
    assert agent.wait(30) == 0, agent.stderr.read()
    assert not psutil.pid_exists(pid)
    assert not list(pilot.scratch.glob("agents/*"))


def test_a_multi_node_unit_is_killed_when_another_of_its_nodes_goes(service, make_pilot):
    pilot = make_pilot(nodes=2, cores=1)
    agents = {host: pilot.start(host, cores=1) for host in "pq"}
    pid = process_of(work := submit(service, unit("u", "echo $$; exec sleep 600", nodes=2)), "u")
    first = agents.pop(work.unit("u")["host"])
    agents.popitem()[1].terminate()
    until(lambda: not psutil.pid_exists(pid), "the command to be killed")
    assert first.poll() is None
    assert [attempt["outcome"] for attempt in work.attempts("u")] == ["lost"]


def test_the_guardian_of_a_killed_agent_tells_the_service(make_pilot):
    pilot = make_pilot()
    pilot.start().kill()
    until(lambda: pilot.info()["state"] == "failed", "the pilot to fail")


def test_an_agent_that_is_cut_off_ends_at_walltime_and_says_why(service, make_pilot):
    agent = make_pilot(walltime=4).start()
    next(line for line in agent.stderr if "connected to" in line)  # so it knows its walltime
    service.kill()
    assert agent.wait(30) == 1
    assert "the walltime ended while the agent was cut off" in agent.stderr.read()


def test_the_sites_copy_is_used_only_if_it_is_sound(service, make_pilot):
    pilot, (good, bad) = make_pilot(), (os.urandom(10**5), os.urandom(10**5))
    files = {"good": [uploaded(service, good)], "bad": [uploaded(service, bad)]}
    work = submit(service, unit("u", "cat good bad", inputs=list(files)), files=files)
    (pilot.shared / sha256(good)).write_bytes(good)
    (pilot.shared / sha256(bad)).write_bytes(good)
    next(Path(service.home).rglob(sha256(good))).unlink()
    pilot.start()
    assert work.wait()["ok"], work.unit("u")
    assert work.output("u") == good + bad


def test_an_agent_that_never_reaches_the_service_gives_up(cluster, tmp_path):
    url = f"http://127.0.0.1:{reserve_port()}"
    (tmp_path / "file").write_text(json.dumps({"url": url, "token": "t", "scratch": str(tmp_path)}))
    ran = cluster.cli("agent", "--pilot", tmp_path / "file", env={"PILOTAGE_CONNECT_SECONDS": "1"})
    assert ran.returncode == 1
    assert f"gave up after 1 s: cannot reach {url}" in " ".join(ran.stderr.split())


@pytest.mark.parametrize(("content", "cause"), [("{", "not JSON"), ('{"url": "http://a"}', "'token'")])
def test_a_bad_pilot_file_is_refused(cluster, tmp_path, content, cause):
    (tmp_path / "file").write_text(content)
    ran = cluster.cli("agent", "--pilot", tmp_path / "file")
    assert ran.returncode == 2
    assert cause in ran.stderr
