import json
import os
import secrets
import shutil
import subprocess

import pytest
import yaml

from tests.packaging.containers import COMPOSE_FILE, Project, can_make_namespaces, read_services
from tests.rig.postgres import binaries
from tests.rig.wait import until

SECRETS = {"POSTGRES_PASSWORD": f"p@ss/{secrets.token_hex(8)}", "PILOTAGE_ADMIN_TOKEN": secrets.token_hex(32)}

needs_compose = pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")


def compose_config(variables, folder):
    env_file = folder / ".env"
    env_file.write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    command = ["docker-compose", "-f", COMPOSE_FILE, "--env-file", env_file]
    command += ["--profile", "tests", "--profile", "standby", "config"]
    env = {name: value for name, value in os.environ.items() if name not in SECRETS}
    return subprocess.run(command, env=env, capture_output=True, text=True)


@needs_compose
def test_compose_reads_the_same_environments_as_these_tests(tmp_path):
    result = compose_config(SECRETS, tmp_path)
    assert result.returncode == 0, result.stderr
    theirs, ours = yaml.safe_load(result.stdout)["services"], read_services(SECRETS)
    assert theirs.keys() == ours.keys()
    for name, service in ours.items():
        assert theirs[name].get("environment") == service.get("environment")


@needs_compose
@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(secret, tmp_path):
    result = compose_config(SECRETS | {secret: ""}, tmp_path)
    assert result.returncode != 0
    assert "set it in .env" in result.stderr


def test_ports_are_published_on_loopback_only():
    ports = [port for service in read_services(SECRETS).values() for port in service.get("ports", [])]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)


def test_what_runs_units_or_places_them_gets_no_secret_of_the_service():
    services = read_services(SECRETS)
    for name in ("agent1", "agent2", "scheduler"):
        assert not any(secret in json.dumps(services[name]) for secret in SECRETS.values())
        assert [volume.split(":")[0] for volume in services[name]["volumes"]] == [
            f"{name.rstrip('12')}-access"
        ]


@pytest.mark.skipif(not (can_make_namespaces() and binaries()), reason="needs root, namespaces and Postgres")
def test_the_services_run_a_workload_and_keep_their_state_in_volumes(tmp_path):
    def pilotage(*arguments, inside="service"):
        result = project.exec(inside, "pilotage", *arguments, "--json")
        assert result.returncode == 0, result.stdout + result.stderr + project.log("scheduler")
        return json.loads(result.stdout)

    def kept_files():
        return [(tmp_path / path).read_text() for path in ("home/certificate.pem", "agent-access/token")]

    units = [{"array": "0-9", "command": "true", "cwd": "/"}]
    (file := tmp_path / "workload.json").write_text(json.dumps({"scheduler": "outside", "units": units}))

    with Project(tmp_path, SECRETS) as project:
        # The rest of the suite runs every integration test. One shows that they can reach this service.
        assert project.run("tests", "-k", "test_revoking_a_token_ends_its_stream") == 0, project.log("tests")
        assert "1 passed" in project.log("tests")
        project.up()
        until(lambda: {node["host"] for node in pilotage("nodes")["nodes"]} == {"agent1", "agent2"})
        roles = {token["name"]: token["role"] for token in pilotage("token", "list")["tokens"]}
        assert roles == {"admin": "admin", "compose-agent": "agent", "compose-scheduler": "scheduler"}
        pilotage("drain", "agent2", "fan")
        project.up("standby")
        project.kill("service")
        until(lambda: "https://standby" in (tmp_path / "home/access.json").read_text())
        pilotage("submit", str(file), "--wait", inside="standby")
        kept = kept_files()

    with Project(tmp_path, SECRETS) as project:
        assert project.run("agent-token") == 0, project.log("agent-token")
        assert [(hold["host"], hold["reason"]) for hold in pilotage("holds")["holds"]] == [("agent2", "fan")]
        assert pilotage("status", "1")["counts"] == {"done": 10}
        assert kept_files() == kept
