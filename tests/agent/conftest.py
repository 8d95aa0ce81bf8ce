"""Pilots whose site is the test itself."""

import json
import subprocess

import pytest

from tests.rig.api import ok
from tests.rig.wait import until


class Pilot:
    """A pilot that has been launched, and whose agents the test starts."""

    def __init__(self, service, folder, values=None, **shape):
        self.service, self.scratch, self.shared = service, folder / "scratch", folder / "shared"
        self.shared.mkdir(parents=True)
        ok(service.http.put("/v1/sites/here", json={"launcher": "local", "values": values or {}}))
        shape = {"site": "here", "nodes": 1, "cores": 2, "walltime": 600, **shape}
        self.path = f"/v1/pilots/{ok(service.http.post('/v1/pilots', json=shape))['id']}"
        self.file, self.started_file = folder / "pilot.json", folder / "started"
        self.content = {
            "url": service.url,
            "token": ok(service.http.post(f"{self.path}/launch"))["token"],
            "scratch": str(self.scratch),
            "shared_cache": str(self.shared),
            "started_file": str(self.started_file),
        }
        self.file.write_text(json.dumps(self.content))

    def start(self, host="p", cores=2):
        arguments = ["agent", "--pilot", self.file, "--cores", cores]
        agent = self.service.spawn(*arguments, env={"SLURMD_NODENAME": host}, stderr=subprocess.PIPE)
        until(lambda: host in self.service.nodes(), f"the agent on {host}")
        return agent

    def info(self):
        return self.service.get(self.path)


@pytest.fixture
def make_pilot(service, tmp_path_factory):
    return lambda **options: Pilot(service, tmp_path_factory.mktemp("pilot"), **options)
