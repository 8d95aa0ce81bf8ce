"""The calls and commands behind the dashboard, with no browser."""

import csv
import json
import time

import pytest

from tests.rig.api import inventory, ok, refusal
from tests.rig.workloads import NDJSON, messages, submit, unit


def open_session(api):
    return api.with_token(ok(api.http.post("/v1/session"))["token"])


def test_the_page_needs_no_token_and_may_load_only_its_own_files(shared_service):
    stranger = shared_service.with_token(None).http
    for path in ("/", "/web/main.js"):
        policy = stranger.get(path).raise_for_status().headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
    refusal(stranger.get("/web/%2e%2e/server.py"), 404)


def test_a_code_opens_one_session_and_does_nothing_else(shared_service):
    code = shared_service.with_token(ok(shared_service.http.post("/v1/logins"))["code"])
    refusal(code.http.get("/v1/nodes"), 401)
    assert open_session(code).get("/v1/nodes")["nodes"] == []
    refusal(code.http.post("/v1/session"), 401)


def test_a_session_cannot_outgrow_or_outlast_itself(shared_service):
    session = open_session(shared_service)
    for path in ("/v1/tokens", "/v1/logins", "/v1/workloads"):
        assert "needs a token" in refusal(session.http.post(path), 403)
    refusal(session.http.post("/v1/session"), 401)
    refusal(open_session(shared_service.as_role("viewer", "onlooker")).post("drain", "0"), 403)
    with session.http.stream("GET", "/v1/overview", headers=NDJSON) as response:
        stream = messages(response)
        assert next(stream)["type"] == "snapshot"
        ok(session.http.delete("/v1/session"))
        shared_service.load(inventory("n0", "0"))
        assert not any("states" in message for message in stream)
    refusal(session.http.get("/v1/nodes"), 401)


def test_the_overview_sends_only_what_changed(shared_service):
    shared_service.load(inventory("n[0-3]", "0-3"))
    with shared_service.http.stream("GET", "/v1/overview", headers=NDJSON) as response:
        stream = messages(response)
        assert next(stream)["resources"]["execution"]["nodelist"] == ["n[0-3]"]
        shared_service.do("drain", "n2")
        delta = next(message for message in stream if "states" in message)
    assert delta["states"] == {"up": "", "offline": "0-1,3", "draining": "", "drained": "2", "excluded": ""}
    assert "resources" not in delta
    assert [g["hosts"] for g in shared_service.get("/v1/nodes/summary", state="drained")["groups"]] == ["n2"]


def test_only_its_owner_sees_the_name_of_a_unit_on_a_node(cluster, gate):
    submit(cluster, unit("private", gate.command, cores=3)).wait(state="running")
    for api, name in ((cluster, "private"), (cluster.as_role("user", "dashboard-other"), None)):
        found = api.get("/v1/nodes/units", targets="a,b")
        assert [(each["name"], each["cores"]) for each in found["units"]] == [(name, 3)]


def test_a_timeline_counts_each_attempt_once(service, scripted_agent):
    (agent := scripted_agent(service, "n1")).connect()
    workload, start = submit(service, unit("u", cores=2, retries=1)), time.time() - 100

    def timeline():
        found = service.get(f"{workload.path}/timeline")
        core_seconds = found["step"] * sum(sum(lane["busy"]) for lane in found["lanes"])
        return [span["outcome"] for span in found["spans"]], pytest.approx(core_seconds, abs=0.01)

    assert timeline() == ([], 0)
    agent.finish(agent.next_run()["key"], outcome="failed", started=start, ended=start + 10)
    agent.start(key := agent.next_run()["key"])
    assert timeline()[0] == timeline()[0] == ["failed", "running"]
    agent.finish(key, outcome="failed", started=start + 10, ended=start + 15)
    assert timeline() == timeline() == (["failed", "failed"], 30)
    workload.do("retry")
    agent.finish(agent.next_run()["key"], started=start + 20, ended=start + 21)
    assert timeline() == (["failed", "failed", "done"], 32)
    service.kill()
    service.start()
    assert timeline() == (["failed", "failed", "done"], 32)


def test_csv_holds_no_formula(cluster, tmp_path):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "a;=1", 'é,"x"']
    workload = submit(cluster, *(unit(name) for name in names))
    workload.wait()
    assert cluster.cli("report", workload.id, "-o", tmp_path / "units.CSV").returncode == 0
    with (tmp_path / "units.CSV").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "a;'=1", 'é,"x"']
    assert all(row["state"] == "done" and float(row["seconds"]) >= 0 for row in rows)
    assert list(csv.DictReader(cluster.cli("report", workload.id, "--csv").stdout.splitlines())) == rows
    assert json.loads(cluster.cli("report", workload.id, "--json").stdout)["attempts"] == len(names)
    refused = cluster.cli("report", workload.id, "-o", tmp_path / "missing/report.html")
    assert (refused.returncode, "cannot write" in refused.stderr) == (2, True)
