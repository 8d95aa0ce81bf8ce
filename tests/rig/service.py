"""A real `pilotage serve` process."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.rig.api import Api
from tests.rig.ports import reserve_port
from tests.rig.wait import until

PILOTAGE = Path(sys.executable).with_name("pilotage")


class Service(Api):
    """Runs inside a `with`, on a loopback port that stays the same across restarts.

    `env` is the environment of the service and of its clients, with no PILOTAGE_* from outside.
    Without `db` it uses the embedded store. `wrapper` is a command that ends by executing the service.
    """

    def __init__(self, home, db=None, args=(), env=None, wrapper=()):
        self._wrapper = wrapper
        self.home, self.db, self.args = Path(home), db, list(args)
        self.port = reserve_port()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PILOTAGE_")}
        self.env |= {"PILOTAGE_HOME": str(home), **(env or {})}
        self.process = None
        self._log = self.home.with_name(f"{self.home.name}.log")
        self._spawned = []
        super().__init__(f"http://127.0.0.1:{self.port}", token=None)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def start(self, ready=True):
        """Return once it is ready or, for a standby, once it listens."""
        arguments = ["--listen", f"127.0.0.1:{self.port}", *(["--db", self.db] if self.db else [])]
        self._log.parent.mkdir(parents=True, exist_ok=True)
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self._wrapper, PILOTAGE, "serve", *arguments, *map(str, self.args)],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        access = self._until(self._own_access, "access.json")
        super().__init__(access["url"], access["token"], access.get("ca"))
        if ready:
            self._until(self.is_ready, "/readyz")
        return self

    def stop(self):
        """One SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(timeout=30)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        """End the service and all that `spawn` started."""
        for process in self._spawned:
            with process:
                process.kill()
        if self.process:
            self.kill()
        self.http.close()

    def cli(self, *args, env=None, **options):
        """Run a `pilotage` command to its end. Gives a CompletedProcess that holds text."""
        options = {"capture_output": True, "text": True, "timeout": 120, **options}
        return subprocess.run([PILOTAGE, *map(str, args)], env=self.env | (env or {}), **options)

    def spawn(self, *args, env=None, **options):
        """Start a `pilotage` command. Gives a Popen whose `stdout` is a text pipe."""
        options = {"stdout": subprocess.PIPE, "text": True, **options}
        process = subprocess.Popen([PILOTAGE, *map(str, args)], env=self.env | (env or {}), **options)
        self._spawned.append(process)
        return process

    def start_agents(self, *hosts, cores=2, args=(), env=None):
        """Start a `pilotage agent` for each host, and return their Popens once all are online."""
        with self._log.open("ab") as log:
            options = {"env": env, "stdout": log, "stderr": log, "cwd": self.home}
            agents = [self.spawn("agent", "--host", h, "--cores", cores, *args, **options) for h in hosts]

        def are_online():
            assert all(agent.poll() is None for agent in agents), f"an agent exited:\n{self.log}"
            return {host for host, node in self.nodes().items() if node["online"]} >= set(hosts)

        self._until(are_online, f"the agents of {hosts}")
        return agents

    def start_scheduler(self, name, env=None):
        with self._log.open("ab") as log:
            return self.spawn("scheduler", "--name", name, env=env, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def _own_access(self):
        path = self.home / "access.json"
        access = json.loads(path.read_text()) if path.exists() else {}
        return str(self.process.pid) in access.get("process", "").split()[1:2] and access

    def _until(self, condition, what):
        def while_running():
            if self.process.poll() is not None:
                raise RuntimeError(f"the service exited with status {self.process.returncode}:\n{self.log}")
            return condition()

        try:
            return until(while_running, what, timeout=60)
        except TimeoutError as error:
            error.add_note(self.log)
            raise
