"""Agents come, are drained, fail, go silent and leave."""

import base64
import hashlib
import json
import time

import psutil

from tests.rig.api import inventory, ok, refusal
from tests.rig.proxy import Proxy
from tests.rig.scripted import place
from tests.rig.wait import until
from tests.rig.workloads import submit, unit

LOST_AFTER = 3


def test_a_drain_lets_running_units_finish_and_starts_no_more(cluster, gate):
    """Scenario 5."""
    cluster.do("drain", "b")
    assert submit(cluster, unit("short", array="1-100")).wait()["ok"]  # so that the agent asks for a queue
    workload = submit(cluster, unit("u", gate.command, array="1-12"))
    until(lambda: workload.info()["counts"].get("running") == 4)
    waiting = cluster.spawn("drain", "a", "--wait")
    until(lambda: cluster.nodes()["a"]["state"] == "draining")
    until(lambda: workload.info()["counts"] == {"running": 4, "ready": 8})
    assert waiting.poll() is None
    gate.open()
    assert waiting.wait(30) == 0
    assert cluster.nodes()["a"]["state"] == "drained"
    assert workload.info()["counts"] == {"done": 4, "ready": 8}


def test_agents_take_declared_nodes_or_grow_the_cluster(service, scripted_agent, gate):
    """Scenarios 8, 9 and 27."""
    service.load(inventory("n[1-2]", "1-2", cores="0-1", gpu="0-3"))
    first, _ = (service.start_agents(host, args=["--gpus", gpus])[0] for host, gpus in (("n1", 4), ("n2", 3)))
    nodes = service.nodes()
    assert (nodes["n1"]["rank"], nodes["n1"]["state"]) == (1, "up")
    (hold,) = nodes["n2"]["holds"]
    assert (hold["holder"], hold["reason"]) == ("pilotage", "not as declared: expected 4 GPUs, found 3")

    workload = submit(service, unit("u", gate.command))
    workload.wait(state="running")
    before = service.snapshot()["seq"]
    second = service.cli("agent", "--host", "n1", "--cores", 2, "--gpus", 4)
    assert second.returncode == 1
    assert "n1 already has a live agent" in second.stderr
    assert service.snapshot()["seq"] == before
    assert "n1" in refusal(service.http.put("/v1/inventory", json=inventory("n2", "2")), 409)
    gate.open()
    assert workload.wait()["ok"]

    with service.stream() as stream:
        stream.next()
        extra = scripted_agent(service, "extra", cores="0-2")
        assert extra.connect()["rank"] == 3
        assert stream.next_change()["grow"]["execution"]["R_lite"] == [
            {"rank": "3", "children": {"core": "0-2"}}
        ]
        extra.report(goodbye=True)
        assert stream.next_change()["shrink"] == "3"
        first.terminate()
        assert stream.next_change()["down"] == "1"
    assert service.nodes()["n1"]["state"] == "offline"
    service.do("exclude", "n2")
    assert "no agent is connected" in submit(service, unit("u")).do("wait", timeout=0)["reason"]


def test_a_node_that_fails_what_succeeds_elsewhere_is_held(cluster):
    """Scenario 35."""
    workload = submit(cluster, unit("u", "[ $PILOTAGE_HOST != a ]", array="1-200", retries=3))
    assert workload.wait()["counts"] == {"done": 200}
    (hold,) = cluster.nodes()["a"]["holds"]
    assert hold["holder"] == "pilotage"
    assert "succeeded elsewhere" in hold["reason"] and "exit code 1" in hold["reason"]

    cluster.do("undrain", "a", all=True)
    workload = submit(cluster, unit("bad", "false", retries=30), unit("good", array="1-10"))
    assert workload.wait()["counts"] == {"done": 10, "failed": 1}
    assert cluster.get("/v1/holds")["holds"] == []


def test_an_agent_that_is_cut_off_finishes_what_runs_and_starts_no_more(service, gate, tmp_path):
    with Proxy(service.url) as proxy:
        service.start_agents("cut", env={"PILOTAGE_URL": proxy.url, "PILOTAGE_TOKEN": service.token})
        submit(service, unit("short", array="1-100")).wait()  # so that the agent asks for a queue
        command = f"echo start >> log; {gate.command}; echo end >> log"
        workload = submit(service, unit("u", command, array="1-12", cwd=str(tmp_path)))
        until(lambda: workload.info()["counts"].get("running") == 2)
        proxy.cut()
        until(lambda: "not connected" in (workload.info()["reason"] or ""))
        gate.open()
        until(lambda: (tmp_path / "log").read_text().count("end") >= 2)
        restored = time.time()
        proxy.restore()
        assert workload.wait()["ok"]
    assert sum(started < restored for started in workload.each("started").values()) == 2
    assert (tmp_path / "log").read_text().count("start") == 12


def test_a_lost_unit_runs_again_five_times_at_no_cost_in_retries(shared_service, scripted_agent):
    workload = submit(shared_service, unit("u"))
    for attempt in range(1, 7):
        agent = scripted_agent(shared_service, "dying")
        agent.connect()
        key = agent.next_run()["key"]
        assert key == [workload.id, 0, attempt]
        agent.start(key)
        ok(shared_service.http.post(f"/v1/agents/{agent.hello['agent']}/goodbye"))
    assert workload.wait()["counts"] == {"failed": 1}
    assert [attempt["outcome"] for attempt in workload.attempts("u")] == ["lost"] * 6


def test_a_hello_that_a_later_one_overtook_costs_no_attempt(shared_service, scripted_agent):
    """It lists no attempt, so believing it would run the unit again."""
    agent = scripted_agent(shared_service, "delayed")
    with agent.dial() as abandoned:
        agent.connect()
        workload = submit(shared_service, unit("u", rerun=False))
        agent.start(key := agent.next_run()["key"])
        abandoned.send(json.dumps(agent.hello))
        assert json.loads(abandoned.recv(30)).get("retry")
    agent.finish(key)
    agent.report(goodbye=True)
    assert workload.wait()["ok"]


def test_a_pause_of_the_service_costs_no_agent_and_no_unit(make_service, scripted_agent, gate):
    """Scenario 6."""
    service = make_service(args=["--lost-after", LOST_AFTER])
    service.start_agents("real")
    workload = submit(service, unit("u", gate.command, array="1-2"))
    workload.wait(state="running")
    others = [scripted_agent(service, f"n{n}") for n in range(49)]
    for agent in others:
        agent.connect()
    before = service.snapshot()["seq"]
    service.pause()
    time.sleep(LOST_AFTER + 0.5)  # the length of the fault, not a wait for anything
    service.resume()
    until(service.is_ready)
    gate.open()
    assert workload.wait()["ok"]
    assert workload.each("attempts") == {"u.1": 1, "u.2": 1}
    assert [node["state"] for node in service.nodes().values()] == ["up"] * 50
    assert service.snapshot()["seq"] == before


def test_an_agent_that_was_given_up_cannot_finish_its_units(make_service, scripted_agent, gate, tmp_path):
    """Scenario 25, for a real agent that kills what it is told to, and for one that reports it anyway."""
    service = make_service(args=["--lost-after", LOST_AFTER])
    command = f"echo $$ >> $PILOTAGE_UNIT; echo $PILOTAGE_HOST; {gate.command}"
    with Proxy(service.url) as proxy:
        service.start_agents("cut", env={"PILOTAGE_URL": proxy.url, "PILOTAGE_TOKEN": service.token})
        here = {"cwd": str(tmp_path)}
        workload = submit(service, unit("again", command, **here), unit("once", command, rerun=False, **here))
        workload.wait(state="running")
        stubborn = scripted_agent(as_agent := service.as_role("agent", "stubborn"), "stubborn", cores="0")
        stubborn.connect()
        other = submit(service, unit("u", f"echo fresh; {gate.command}"), scheduler="by-hand")
        assert place(service, other, "u", stubborn.rank)["accepted"]
        stubborn.start(key := stubborn.next_run()["key"])

        stubborn.disconnect()
        proxy.cut()
        service.start_agents("spare")
        assert workload.wait("once")["counts"] == {"failed": 1}
        until(lambda: len((tmp_path / "again").read_text().split()) == 2, "the second attempt")
        until(lambda: other.unit("u")["state"] == "ready")
        assert place(service, other, "u", service.nodes()["spare"]["rank"], attempt=2)["accepted"]

        stale = [int((tmp_path / name).read_text().split()[0]) for name in ("again", "once")]
        assert all(map(psutil.pid_exists, stale)), "an agent that is cut off lets its units go on"
        proxy.restore()
        until(lambda: not any(map(psutil.pid_exists, stale)), "the stale attempts to be killed")
        assert stubborn.connect(attempts=[key])["forget"] == [key]
        stubborn.finish(key, stdout={"data": base64.b64encode(b"stale").decode()})
        assert other.unit("u")["state"] != "done"
        blob = f"/v1/blobs/{hashlib.sha256(b'stale').hexdigest()}?workload={other.id}"
        refusal(as_agent.http.put(blob, content=b"stale"), 403)
        gate.open()
        assert workload.wait("again")["ok"] and other.wait()["ok"]
    assert (workload.output("again"), other.output("u")) == (b"spare\n", b"fresh\n")
    assert [attempt["outcome"] for attempt in workload.attempts("again")] == ["lost", "done"]
    assert len((tmp_path / "once").read_text().split()) == 1
