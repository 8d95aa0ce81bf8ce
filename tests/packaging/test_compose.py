import json
import os
import re
import secrets
import shutil
import subprocess

import pytest
import yaml

from tests.packaging.containers import COMPOSE_FILE, Project, can_make_namespaces, read_services
from tests.rig.postgres import binaries

SECRETS = {"POSTGRES_PASSWORD": f"p@ss/{secrets.token_hex(8)}", "PILOTAGE_ADMIN_TOKEN": secrets.token_hex(32)}

needs_compose = pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")


def compose_config(variables, folder):
    env_file = folder / ".env"
    env_file.write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    command = ["docker-compose", "-f", COMPOSE_FILE, "--env-file", env_file, "--profile", "tests", "config"]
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


@pytest.mark.skipif(not (can_make_namespaces() and binaries()), reason="needs root, namespaces and Postgres")
def test_the_services_pass_their_tests_and_keep_their_state_in_volumes(tmp_path):
    with Project(tmp_path, SECRETS) as project:
        project.up()
        assert project.run("tests") == 0, project.log("tests") + project.log("service")
        assert re.search(r"\d+ passed", project.log("tests"))
        for command in ("inventory declare node[1-4] --cores 2", "drain node2 fan"):
            result = project.exec("service", "pilotage", *command.split())
            assert result.returncode == 0, result.stderr
        certificate = (tmp_path / "home/certificate.pem").read_text()

    with Project(tmp_path, SECRETS) as project:
        project.up()
        holds = json.loads(project.exec("service", "pilotage", "holds", "--json").stdout)["holds"]
        assert [(hold["host"], hold["reason"]) for hold in holds] == [("node2", "fan")]
        assert (tmp_path / "home/certificate.pem").read_text() == certificate
