"""Metrics, logs and the example health check."""

import json
import os
import subprocess
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.rig.api import inventory, ok
from tests.rig.service import PILOTAGE
from tests.rig.wait import until

HEALTH_CHECK = Path(__file__).parents[2] / "examples" / "health-check.sh"


def scrape(api):
    families = text_string_to_metric_families(api.http.get("/metrics").raise_for_status().text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_count_what_happened_and_gain_no_series(service):
    viewer = service.as_role("viewer", "prometheus")
    before = scrape(viewer)
    service.load(inventory("n[1-4]", "0-3"))
    service.do("drain", "n1")
    service.start_agents("a")
    units = [{"command": "true"}, {"command": "false"}, {"command": "true", "gpus": 9}]
    id = ok(service.http.post("/v1/workloads", json={"units": units}))["id"]
    ok(service.http.post(f"/v1/workloads/{id}/wait", json={"units": ["0", "1"]}))
    with service.stream() as stream:
        stream.next()
        after = scrape(viewer)
    assert after.keys() == before.keys()
    assert all(name.startswith("pilotage_") for name, *_ in after)
    assert [after["pilotage_nodes", state] for state in ("up", "drained", "offline")] == [1, 1, 3]
    assert [after["pilotage_units", state] for state in ("done", "failed", "ready")] == [1, 1, 1]
    assert (
        after["pilotage_attempts_total", "failed"] == after["pilotage_subscribers", "resource.acquire"] == 1
    )
    assert after[("pilotage_commit_seconds_count",)] > before[("pilotage_commit_seconds_count",)]
    until(lambda: not scrape(viewer)["pilotage_subscribers", "resource.acquire"], "the subscriber to go")


def test_the_lag_is_that_of_a_subscriber_that_does_not_read(service):
    service.load(inventory("n[0-99999]", "0-99999"))
    service.do("online", "0-99999")
    scattered = ",".join(map(str, range(0, 100_000, 2)))
    with service.http.stream("GET", "/v1/resource.acquire"):

        def falls_behind():
            service.do("properties", scattered, add=[f"p{n}" for n in range(10)])
            service.do("properties", scattered, remove=[f"p{n}" for n in range(10)])
            return scrape(service)["pilotage_subscriber_lag_events", "resource.acquire"] > 1

        assert until(falls_behind, "a lag")


def test_a_json_log_has_one_object_a_line_with_the_fields_of_a_drain(make_service):
    service = make_service(env={"PILOTAGE_LOG_FORMAT": "json"})
    service.load(inventory("n[1-4]", "0-3"))
    service.do("drain", "n[1-2]", reason='"fan" %s')
    service.stop()
    [drain] = [event for event in map(json.loads, service.log.splitlines()) if event["message"] == "drain"]
    assert (drain["by"], drain["hosts"], drain["reason"]) == ("admin", "n[1-2]", '"fan" %s')


def test_the_health_check_holds_a_sick_node_and_releases_only_its_own_hold(shared_service, tmp_path):
    service, scratch = shared_service, tmp_path / "scratch"
    service.load(inventory("n1", "0"))
    service.do("drain", "n1", reason="by hand")
    env = service.env | {
        "PILOTAGE_URL": service.url,
        "PILOTAGE_TOKEN": service.as_role("monitor", "health").token,
        "PATH": f"{PILOTAGE.parent}{os.pathsep}{os.environ['PATH']}",
        "SCRATCH": str(scratch),
        "FULLEST_PERCENT": "100",
    }

    def check():
        subprocess.run([HEALTH_CHECK, "n1"], env=env)
        return [hold["reason"] for hold in service.nodes()["n1"]["holds"]]

    assert check() == ["by hand", f"cannot write to {scratch}"]
    scratch.mkdir()
    assert check() == ["by hand"]
