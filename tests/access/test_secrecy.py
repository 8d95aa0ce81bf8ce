"""No token reaches a log, an error, a unit or a process list."""

import json
import os
import secrets
import subprocess
from contextlib import suppress

import psutil

from tests.rig.api import ok
from tests.rig.ports import reserve_port
from tests.rig.wait import until
from tests.rig.workloads import submit, unit


def test_a_working_cluster_shows_no_token(make_service, gate, tmp_path):
    service = make_service(env={"PILOTAGE_ADMIN_TOKEN": secrets.token_hex(16)})
    tokens = {role: service.as_role(role, role).token for role in ("agent", "site", "scheduler")}
    (config := tmp_path / "site.json").write_text(json.dumps({"scratch": str(tmp_path / "scratch")}))
    commands = {
        "agent": ["agent", "--host", "plain", "--cores", 1],
        "site": ["site", "hpc", "--launcher", "local", "--config", config],
        "scheduler": ["scheduler", "--name", "outside"],
    }
    with (tmp_path / "clients.log").open("w") as log:
        clients = [
            service.spawn(
                *command,
                env={"PILOTAGE_URL": service.url, "PILOTAGE_TOKEN": tokens[role]},
                stdout=log,
                stderr=log,
            )
            for role, command in commands.items()
        ]
    until(lambda: service.get("/v1/sites")["sites"], "the site", timeout=60)
    pilot = ok(service.http.post("/v1/pilots", json={"site": "hpc", "walltime": 200}))["id"]
    try:
        workload = submit(service, unit("u", f"env; {gate.command}", array="0-1"), scheduler="outside")
        workload.wait(state="running")
        (pilot_file,) = (tmp_path / "scratch").rglob("pilot.json")
        known = [service.token, *tokens.values(), json.loads(pilot_file.read_text())["token"]]
        seen = {"process list": command_lines()}
        gate.open()
        assert workload.wait()["ok"]
    finally:
        ok(service.http.post(f"/v1/pilots/{pilot}/cancel"))
    until(lambda: not pilot_file.exists(), "the site to clear up")
    for client in clients:
        client.terminate()
        client.wait()
    seen |= {name: workload.output(name).decode() for name in workload.units()}
    seen |= {
        path: service.http.get(path).text for path in ("/v1/history", "/v1/pilots", "/v1/tokens", "/metrics")
    }
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "access.json"]
    seen |= {str(path): path.read_text(errors="replace") for path in files}
    assert "PILOTAGE_UNIT=u.0" in seen["u.0"] and "--launcher" in seen["process list"]
    assert [place for place, text in seen.items() if any(token in text for token in known)] == []


def command_lines():
    lines = []
    for process in psutil.Process(os.getpid()).children(recursive=True):
        with suppress(psutil.Error):
            lines += process.cmdline()
    return " ".join(lines)


def test_no_error_repeats_a_token(furnished):
    viewer = furnished.as_role("viewer", "clumsy")
    token, stranger = viewer.token, furnished.with_token(None)
    refused = [
        viewer.http.get("/v1/tokens"),
        furnished.with_token(f"{token}x").http.get("/v1/nodes"),
        stranger.http.get("/v1/nodes", headers={"Authorization": token}),
        stranger.http.get("/v1/nodes", params={"access_token": token}),
        viewer.http.get("/v1/nodes", params={"access_token": token}),
        viewer.http.post("/v1/nodes/wait", json={"targets": "0", "token": token}),
        furnished.http.delete(f"/v1/tokens/{token}"),
    ]
    assert all(response.is_client_error for response in refused)
    said = [response.text for response in refused]
    nowhere = f"http://127.0.0.1:{reserve_port()}"
    for url, given in [(furnished.url, f"{token}\nx"), (furnished.url, token), (nowhere, token)]:
        env = {"PILOTAGE_URL": url, "PILOTAGE_TOKEN": given}
        done = furnished.cli(
            "token", "list", env=env, capture_output=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        assert done.returncode
        said.append(done.stdout)
    assert [text for text in [*said, furnished.log] if token in text] == []
