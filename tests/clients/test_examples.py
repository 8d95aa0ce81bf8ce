import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.rig.api import inventory

EXAMPLES = Path(__file__).parents[2] / "examples"


@contextmanager
def lines_of(command, env):
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout
        finally:
            process.kill()


def next_change(lines):
    return next(message for message in map(json.loads, lines) if message["type"] != "bookmark")


def test_the_subscriber_tells_waiting_from_never(shared_service):
    shared_service.load(inventory("n[1-2]", "0-1"))
    with lines_of([sys.executable, EXAMPLES / "subscriber.py"], shared_service.env) as lines:
        assert "must wait" in next(lines)
        shared_service.do("online", "n[1-2]")
        assert "up [0-1], so the job can start" in next(lines)
        shared_service.do("exclude", "n2")
        assert "can never run" in next(lines)


def test_the_curl_subscriber_follows_and_resumes(shared_service):
    service, script = shared_service, EXAMPLES / "subscriber.sh"
    service.load(inventory("n[1-2]", "0-1"))
    env = service.env | {"PILOTAGE_URL": service.url, "PILOTAGE_TOKEN": service.token}
    with lines_of([script], env) as lines:
        snapshot = next_change(lines)
    service.do("online", "n2")
    with lines_of([script, snapshot["cursor"]], env) as lines:
        delta = next_change(lines)
    assert (snapshot["down"], delta["type"], delta["up"]) == ("0-1", "delta", "1")


def test_the_demo_resumes_after_a_kill_and_leaves_nothing(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path), "PILOTAGE_URL": "not for the demo"}
    demo = subprocess.run([sys.executable, EXAMPLES / "demo.py"], env=env, capture_output=True, text=True)
    assert demo.returncode == 0, demo.stderr
    before, after = demo.stdout.split("kill -9")
    assert '"down": "1-2"' in before
    assert '"exclude": "6-7"' in before
    assert "bad fan" in after
    assert '"up": "1-2"' in after
    assert "snapshot" not in after
    assert "kernel update" in after
    assert "\n24 done\n" in after
    assert not list(tmp_path.iterdir())


def test_the_pipeline_takes_its_second_step(cluster):
    printed = subprocess.check_output([sys.executable, EXAMPLES / "pipeline.py"], env=cluster.env, text=True)
    assert printed.startswith("26623 takes 307 steps; its neighbours take ")
