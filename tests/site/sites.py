"""A real `pilotage site` process, and its pilots over plain HTTP."""

import json
import os
import signal
from contextlib import suppress

import psutil

from tests.rig.api import ok
from tests.rig.wait import until
from tests.rig.workloads import submit, unit

AWKWARD = """a b 'c' "d" $HOME `e` \\f %j;"""


class Site:
    def __init__(self, service, folder, name, launcher, env, config):
        self.service, self.name, self._launcher, self._env = service, name, launcher, env
        self.scratch = folder / f"{name} {AWKWARD}"
        self._config, self._log = folder / f"{name}.json", folder / f"{name}.log"
        self._config.write_text(json.dumps({"scratch": str(self.scratch), "poll_interval": 0.2, **config}))

    def start(self):
        until(lambda: not self.info().get("connected"), "the last process to be missed")
        arguments = ["site", self.name, "--launcher", self._launcher, "--config", self._config]
        with self._log.open("ab") as log:
            self.process = self.service.spawn(*arguments, env=self._env, stdout=log, stderr=log)
        self.until(lambda: self.info().get("connected"))
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        for pilot in self.pilots():
            self.cancel(pilot["id"])
        log = self._log.read_text()
        print(log)
        assert "Traceback" not in log

    def info(self):
        return {site["name"]: site for site in self.service.get("/v1/sites")["sites"]}.get(self.name, {})

    def request(self, **shape):
        return ok(self.service.http.post("/v1/pilots", json={"site": self.name, **shape}))["id"]

    def cancel(self, id):
        ok(self.service.http.post(f"/v1/pilots/{id}/cancel"))

    def pilot(self, id):
        return self.service.get(f"/v1/pilots/{id}")

    def pilots(self):
        """Oldest first."""
        return self.service.get("/v1/pilots", site=self.name)["pilots"][::-1]

    def wait(self, id, state):
        def reached():
            pilot = self.pilot(id)
            assert pilot["state"] == state or not pilot["ended"], pilot
            return pilot["state"] == state and pilot

        return self.until(reached)

    def hosts(self, count):
        """The nodes, by host, once there are this many."""
        return self.until(lambda: len(nodes := self.service.nodes()) == count and [nodes])[0]

    def output_of(self, command, **keys):
        workload = submit(self.service, unit("u", command, **keys))
        assert workload.wait()["ok"], workload.units()
        return workload.output("u").decode()

    def job_folders(self):
        return list((self.scratch / "jobs").iterdir())

    def preempt(self, id):
        """SIGKILL a local pilot's job."""
        with suppress(ProcessLookupError):
            os.killpg(int(self.until(lambda: self.pilot(id)["job"])), signal.SIGKILL)

    def until(self, condition):
        def while_running():
            assert self.process.poll() is None, self._log.read_text()
            return condition()

        try:
            return until(while_running, timeout=45)
        except TimeoutError as error:
            error.add_note(json.dumps(self.pilots(), indent=1))
            raise


def assert_token_is_private(pilot_file):
    """It is in no other file of the folder, and in no command line or environment of the pilot."""
    token = json.loads(pilot_file.read_text())["token"]
    assert pilot_file.stat().st_mode & 0o777 == 0o600
    others = [path for path in pilot_file.parent.iterdir() if path.is_file() and path != pilot_file]
    assert not [path for path in others if token.encode() in path.read_bytes()]
    commands = [(process, process.info["cmdline"] or []) for process in psutil.process_iter(["cmdline"])]
    agents = [process for process, command in commands if str(pilot_file) in command]
    assert agents
    assert not [command for _, command in commands if token in " ".join(command)]
    assert not [agent for agent in agents if token in str(agent.environ())]
