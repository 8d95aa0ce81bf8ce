"""Pilotage and etcd, each as the requests that drain a host, undrain it and follow the changes."""

import base64
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.rawhttp import encode
from tests.rig.api import inventory
from tests.rig.ports import reserve_port
from tests.rig.service import Service
from tests.rig.wait import until

REASON = "failed its health check"


class Pilotage:
    event_marker = b'"delta"'

    def __init__(self, service: Service, nodes: int) -> None:
        """Declare `nodes` nodes and bring them up, so that each drain makes an event."""
        self.service, self.port, self.ranks = service, service.port, f"0-{nodes - 1}"
        self._headers = {"Authorization": f"Bearer {service.token}"}
        start = time.perf_counter()
        service.load(inventory(f"node[{self.ranks}]", self.ranks, cores="0-63", gpu="0-3"))
        self.load_seconds = time.perf_counter() - start
        service.do("online", self.ranks)

    def drain(self, rank: int) -> bytes:
        return encode("POST", "/v1/nodes/drain", {"targets": f"node{rank}", "reason": REASON}, self._headers)

    def undrain(self, rank: int) -> bytes:
        return encode("POST", "/v1/nodes/undrain", {"targets": f"node{rank}"}, self._headers)

    def subscribe(self) -> bytes:
        return encode("GET", "/v1/resource.acquire", None, self._headers | {"Accept": "application/x-ndjson"})

    def position(self, reply: bytes) -> int:
        return int(json.loads(reply)["seq"])


class Etcd:
    """A drain is one key, written through the HTTP gateway."""

    event_marker = b'"events"'

    def __init__(self, port: int) -> None:
        self.port = port

    def drain(self, rank: int) -> bytes:
        return encode("POST", "/v3/kv/put", {"key": _base64(f"holds/node{rank}"), "value": _base64(REASON)})

    def undrain(self, rank: int) -> bytes:
        return encode("POST", "/v3/kv/deleterange", {"key": _base64(f"holds/node{rank}")})

    def subscribe(self) -> bytes:
        every_hold = {"key": _base64("holds/"), "range_end": _base64("holds0")}
        return encode("POST", "/v3/watch", {"create_request": every_hold})

    def position(self, reply: bytes) -> int:
        return int(json.loads(reply)["header"]["revision"])


Contender = Pilotage | Etcd


@contextmanager
def run_etcd(folder: Path) -> Iterator[Etcd]:
    """One member on loopback, with default settings, so with fsync on."""
    program = shutil.which("etcd") or sys.exit("this benchmark needs etcd (on Debian: etcd-server)")
    port = reserve_port()
    clients, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{reserve_port()}"
    command = [
        program,
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    ]
    log = folder / "etcd.log"

    def is_healthy() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"etcd exited:\n{log.read_text()}")
        try:
            return httpx.get(f"{clients}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, env={}) as process:
        try:
            until(is_healthy, "etcd to start")
            yield Etcd(port)
        finally:
            process.kill()


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
