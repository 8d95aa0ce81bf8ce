"""Workloads over plain HTTP, and commands that let a test decide when a unit ends."""

import json
import shlex
from urllib.parse import quote

from tests.rig.api import ok


def submit(api, *units, **keys):
    reply = api.http.post("/v1/workloads", json={"units": units, **keys})
    assert reply.status_code == 201, reply.text
    return Workload(api, reply.json()["id"])


def unit(name, command="true", **keys):
    return {"name": name, "command": command, **keys}


def messages(response):
    """The messages of a stream that was asked for with `NDJSON`."""
    assert response.status_code == 200, response.read()
    return map(json.loads, response.iter_lines())


NDJSON = {"Accept": "application/x-ndjson"}


class Gate:
    """A unit that runs `command` goes on until the test calls `open`."""

    def __init__(self, path):
        self._path = path
        self.command = f"until [ -e {shlex.quote(str(path))} ]; do sleep 0.05; done"

    def open(self):
        self._path.touch()


class Workload:
    def __init__(self, api, id):
        self.api, self.id, self.path = api, id, f"/v1/workloads/{id}"

    def info(self):
        return self.api.get(self.path)

    def post(self, verb, **body):
        """The response to a verb."""
        return self.api.http.post(f"{self.path}/{verb}", json=body)

    def do(self, verb, **body):
        """The reply to a verb that must succeed."""
        return ok(self.post(verb, **body))

    def wait(self, *names, timeout=50, **body):
        """The reply to a wait that must be reached. Without names, it is for every unit."""
        waited = self.do("wait", timeout=timeout, **({"units": names} if names else {}), **body)
        assert waited["reached"], waited
        return waited

    def units(self, **params):
        """Every page of units, by name."""
        pages = self.api.pages(f"{self.path}/units", **params)
        return {unit["name"]: unit for page in pages for unit in page["units"]}

    def unit(self, name):
        return self.units(units=name)[name]

    def each(self, key):
        return {name: unit[key] for name, unit in self.units().items()}

    def unit_path(self, name):
        return f"{self.path}/units/{quote(name, safe='')}"

    def attempts(self, name):
        return self.api.get(f"{self.unit_path(name)}/attempts")["attempts"]

    def output(self, name, stream="stdout", **params):
        response = self.api.http.get(f"{self.unit_path(name)}/{stream}", params=params)
        assert response.status_code == 200, response.text
        return response.content

    def delete(self):
        return self.api.http.delete(self.path)
