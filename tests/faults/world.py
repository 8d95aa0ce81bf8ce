"""The processes under test: two services on one Postgres, agents, a site and an outside scheduler."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil

from tests.faults.isolation import Disk, Network, is_isolated
from tests.rig.api import inventory
from tests.rig.postgres import PrivatePostgres
from tests.rig.proxy import Proxy
from tests.rig.service import PILOTAGE, Service
from tests.rig.wait import until

# Nodes with no agent. Every request names a whole rack, so no message may name part of one.
RACKS = ("0-3", "4-7", "8-11")
AGENTS = {"a0": "12", "a1": "13", "a2": "14"}  # host: rank
SITE, SCHEDULER = "here", "outside"
PATIENCE = 90  # seconds, for whatever must happen once a fault is over


class Daemon:
    """An agent, a site or a scheduler. It logs `greeting` each time that it reaches the service."""

    def __init__(self, world, name, command, greeting, env=None):
        self.name, self.process = name, None
        self._command, self._greeting = command, greeting
        self._env = world.env | (env or {})
        self._log = world.folder / f"{name}.log"
        self._descendants = set()

    def start(self):
        with self._log.open("ab") as log:
            self._greetings = self._log.read_text().count(self._greeting)
            self.process = subprocess.Popen(
                self._command, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait_until_connected(self):
        def is_connected():
            assert self.process.poll() is None, f"{self.name} exited with {self.process.returncode}"
            return self._log.read_text().count(self._greeting) > self._greetings

        until(is_connected, f"{self.name} to connect", PATIENCE)

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            self._descendants.update(psutil.Process(self.process.pid).children(recursive=True))
        self.process.kill()
        self.process.wait()

    def close(self):
        """Pilots, guardians and units outlive their parents."""
        if self.process and self.process.poll() is None:
            self.kill()
        for process in self._descendants:
            with suppress(psutil.NoSuchProcess):
                for each in (*process.children(recursive=True), process):
                    each.kill()


class World:
    """Runs inside a `with`. Logs go to `folder`; `bug` is planted in both services."""

    def __init__(self, folder, recorder, bug=None):
        self.folder, self._recorder, self._bug = folder, recorder, bug
        self.token = secrets.token_hex(16)
        self.disks, self.networks, self.proxies = {}, {}, {}

    def __enter__(self):
        with ExitStack() as self._stack:
            self._scratch = Path(self._enter(tempfile.TemporaryDirectory(prefix="pilotage-faults-")))
            self._scratch.chmod(0o755)  # Postgres may run as another user
            self.disks = {n: self._enter(Disk(self._scratch / n)) for n in ("postgres", "blobs", *AGENTS)}
            self.postgres = self._enter(PrivatePostgres(self.disks["postgres"].path))
            self._start_services()
            self._start_daemons()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def urls(self):
        return [f"http://127.0.0.1:{service.port}" for service in self.services]

    def leader(self):
        """Waits until there is one."""

        def ready():
            for service, url in zip(self.services, self.urls, strict=True):
                with suppress(httpx.TransportError):
                    if service.http.get(f"{url}/readyz", timeout=2).status_code == 200:
                        return service
            return None

        return until(ready, "a leader", PATIENCE)

    def _enter(self, context):
        return self._stack.enter_context(context)

    def _start_services(self):
        database = self.postgres.new_database()
        env = {
            "PILOTAGE_ADMIN_TOKEN": self.token,
            "PILOTAGE_BLOBS": str(self.disks["blobs"].path),
            "PILOTAGE_LOST_AFTER": "4",
            "PGSSLMODE": "disable",  # so that the proxy can tell a commit
        }
        wrapper = [sys.executable, "-m", "tests.faults.patched", self._bug or ""]
        self.services = []
        for number in (1, 2):
            proxy = self._enter(Proxy(database))
            service = Service(self.folder / f"service-{number}", proxy.url, env=env, wrapper=wrapper)
            if is_isolated():
                service.args = ["--listen", f"0.0.0.0:{service.port}", "--behind-proxy"]
            self._stack.callback(service.close)
            self.proxies[service] = proxy
            self.services.append(service.start(ready=number == 1))
        self.leader().load(inventory("rack[0-11],a[0-2]", "0-14"))
        self.leader().do("online", ",".join(RACKS))

    def _start_daemons(self):
        self.env = {n: v for n, v in os.environ.items() if not n.startswith("PILOTAGE_")} | {
            "PILOTAGE_HOME": str(self._scratch / "home"),
            "PILOTAGE_URL": ",".join(self.urls),
            "PILOTAGE_TOKEN": self.token,
            "FAULT_RECORD": str(self._recorder.path),
            "no_proxy": "*",
        }
        self.daemons = {host: self._agent(number, host) for number, host in enumerate(AGENTS)}
        config = self._scratch / "site.json"
        config.write_text(json.dumps({"poll_interval": 0.5, "write_off_after": 5}))
        site = [PILOTAGE, "site", SITE, "--launcher", "local", "--config", config]
        self.daemons["site"] = Daemon(self, "site", site, "connected as the site")
        scheduler = [PILOTAGE, "scheduler", "--name", SCHEDULER]
        self.daemons["scheduler"] = Daemon(self, "scheduler", scheduler, "scheduling as")
        for daemon in self.daemons.values():
            self._stack.callback(daemon.close)
            daemon.start()
        for daemon in self.daemons.values():
            daemon.wait_until_connected()

    def _agent(self, number, host):
        command = [PILOTAGE, "agent", "--host", host, "--cores", "4"]
        env = {"PILOTAGE_HOME": str(self.disks[host].path)}
        if is_isolated():
            network = self.networks[host] = self._enter(Network(self._scratch, number))
            command = [*network.enter, *command]
            env["PILOTAGE_URL"] = self.env["PILOTAGE_URL"].replace("127.0.0.1", network.gateway)
        return Daemon(self, host, command, "connected to", env)
