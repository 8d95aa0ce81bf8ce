"""The same few jobs, done through plain HTTP, the SDK and the command line."""

import json
import subprocess
from pathlib import Path

from pilotage import Client
from tests.rig.manifests import inline
from tests.rig.service import Service
from tests.rig.workloads import Workload, submit

Unit = dict[str, object]


class Http:
    def __init__(self, service: Service) -> None:
        self.service = service

    def declare(self, document: dict) -> None:
        self.service.load(document)

    def drain(self, targets: str, reason: str) -> None:
        self.service.do("drain", targets, reason=reason)

    def look_at_nodes(self) -> None:
        list(self.service.pages("/v1/nodes"))
        list(self.service.pages("/v1/holds"))

    def run(self, units: list[Unit]) -> int:
        files = {path: [inline(Path(path).read_bytes())] for unit in units for path in unit.get("inputs", ())}
        workload = submit(self.service, *units, files=files)
        assert workload.wait(timeout=None)["ok"]
        return workload.id

    def list_units(self, id: int) -> None:
        list(self.service.pages(f"/v1/workloads/{id}/units"))

    def read_output(self, id: int) -> None:
        workload = Workload(self.service, id)
        for page in self.service.pages(f"{workload.path}/units"):
            for unit in page["units"]:
                self.service.http.get(f"{workload.path}/units/{unit['name']}/stdout").raise_for_status()

    def fetch(self, id: int) -> None:
        for page in self.service.pages(f"/v1/workloads/{id}/outputs"):
            for file in page["outputs"]:
                path = f"/v1/workloads/{id}/units/{file['unit']}/outputs/{file['path']}"
                self.service.http.get(path).raise_for_status()


class Sdk:
    def __init__(self, service: Service) -> None:
        self._client = Client(service.url, service.token)

    def declare(self, document: dict) -> None:
        self._client.set_inventory(document)

    def drain(self, targets: str, reason: str) -> None:
        self._client.drain(targets, reason)

    def look_at_nodes(self) -> None:
        self._client.nodes()
        self._client.holds()

    def run(self, units: list[Unit]) -> int:
        handle = self._client.submit(units)
        handle.wait(check=True)
        return handle.id

    def list_units(self, id: int) -> None:
        self._client.workload(id).units()

    def read_output(self, id: int) -> None:
        handle = self._client.workload(id)
        for unit in handle.units():
            handle.stdout(unit)

    def fetch(self, id: int) -> None:
        self._client.workload(id).fetch(f"fetched-{id}")


class Cli:
    def __init__(self, service: Service) -> None:
        self._service = service

    def declare(self, document: dict) -> None:
        Path("R.json").write_text(json.dumps(document))
        self._type("inventory", "load", "R.json", "--replace")

    def drain(self, targets: str, reason: str) -> None:
        self._type("drain", targets, reason)

    def look_at_nodes(self) -> None:
        self._type("nodes")
        self._type("holds")

    def run(self, units: list[Unit]) -> int:
        Path("work.json").write_text(json.dumps({"units": units}))
        self._type("submit", "work.json", "--wait")
        return self._service.get("/v1/workloads", limit=1)["workloads"][0]["id"]

    def list_units(self, id: int) -> None:
        self._type("status", id, "--full")

    def read_output(self, id: int) -> None:
        self._type("logs", id)

    def fetch(self, id: int) -> None:
        self._type("fetch", id, "--to", f"fetched-{id}")

    def _type(self, *words: object) -> None:
        result = self._service.cli(
            *words, capture_output=False, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=600
        )
        assert result.returncode == 0, result.stderr


Way = Http | Sdk | Cli
WAYS = {"HTTP": Http, "SDK": Sdk, "CLI": Cli}
