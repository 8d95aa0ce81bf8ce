"""Runs the services of docker-compose.yml as plain processes, with no container engine and no image.

Each service has its own network, mount and process namespaces, and an address on a private bridge that has
no route out. So the file's host names, ports and paths work as they are written. Programs come from this
machine. A service built from the Dockerfile needs nothing here; another image needs a line in `STAND_INS`.
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import yaml

from tests.rig.postgres import binaries
from tests.rig.wait import until

ROOT = Path(__file__).parents[2]
COMPOSE_FILE = ROOT / "docker-compose.yml"
NAMESPACES = ["--net", "--mount", "--ipc", "--uts"]

# What an image runs when the file gives it no command.
STAND_INS = {"postgres": ["sh", str(Path(__file__).with_name("postgres-image.sh"))]}


def can_make_namespaces():
    if sys.platform != "linux" or os.geteuid() != 0:
        return False
    return subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode == 0


def read_services(variables):
    """The file's services, with each ${NAME}, ${NAME:?message} and $$ filled in."""
    text = re.sub(r"\$\{(\w+)(:\?.*?)?\}", lambda found: variables[found[1]], COMPOSE_FILE.read_text())
    return yaml.safe_load(text.replace("$$", "$"))["services"]


class Project:
    """Leaving the `with` ends every process. Volumes stay in `folder`."""

    def __init__(self, folder, variables):
        self.services = read_services(variables)
        self._folder = folder
        self._addresses = {name: f"10.0.0.{number}" for number, name in enumerate(self.services, start=2)}
        self._containers, self._processes = {}, {}
        self._stack = ExitStack()

    def __enter__(self):
        hosts = {"localhost": "127.0.0.1", **self._addresses}
        (self._folder / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in hosts.items()))
        self._network = self._hold("--net", setup=["ip link add name hub up type bridge"])
        return self

    def __exit__(self, *_):
        self._stack.close()

    def up(self, *names):
        """Start these services, or all that have no profile, and wait until they are healthy."""
        for name in names or [name for name, service in self.services.items() if "profiles" not in service]:
            if name not in self._processes:
                self._start(name)
                until(lambda name=name: self._is_healthy(name), f"{name} to be healthy", timeout=60)

    def run(self, name, *more_arguments):
        """Run a service's command to its end. Gives its exit status."""
        return self._start(name, more_arguments).wait()

    def exec(self, name, *command):
        return subprocess.run(**self._inside(name, command), capture_output=True, text=True)

    def kill(self, name):
        """End a service and its network at once."""
        self._containers[name].stdin.close()
        self._processes[name].wait()

    def log(self, name):
        return (self._folder / f"{name}.log").read_text(errors="replace")

    def _start(self, name, more_arguments=()):
        service = self.services[name]
        for dependency, needed in service.get("depends_on", {}).items():
            self.up(dependency)
            if needed["condition"] == "service_completed_successfully":
                assert self._processes[dependency].wait() == 0, self.log(dependency)
        self._containers[name] = self._make_container(name)
        command = service.get("command") or STAND_INS[service["image"].partition(":")[0]]
        command = [*command, *more_arguments]
        with (self._folder / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen(**self._inside(name, command), stdout=log, stderr=log)
        self._stack.callback(self.kill, name)
        return self._processes[name]

    def _is_healthy(self, name):
        if "healthcheck" not in self.services[name]:
            return True
        assert self._processes[name].poll() is None, f"{name} exited:\n{self.log(name)}"
        form, *command = self.services[name]["healthcheck"]["test"]
        assert form == "CMD"
        return self.exec(name, *command).returncode == 0

    def _make_container(self, name):
        setup = [
            shlex.join(["mount", "--bind", str(self._folder / "hosts"), "/etc/hosts"]),
            shlex.join(["hostname", self.services[name].get("hostname", name)]),
            "mount -t tmpfs tmpfs /run",
            "mount -t tmpfs tmpfs /var/lib",
        ]
        for volume in self.services[name].get("volumes", []):
            source, target, mode = [*volume.split(":"), "rw"][:3]
            assert target.startswith("/var/lib/"), "a mount point elsewhere would be left on this machine"
            (self._folder / source).mkdir(exist_ok=True)
            setup.append(shlex.join(["mkdir", "-p", target]))
            setup.append(shlex.join(["mount", "--bind", "-o", mode, str(self._folder / source), target]))
        container = self._hold(*NAMESPACES, "--pid", "--fork", "--mount-proc", setup=setup)
        address, link = self._addresses[name], f"veth{container.pid}"
        _ip(
            self._network,
            f"link add name {link} up master hub type veth peer name eth0 netns {container.pid}",
        )
        _ip(container, "link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up")
        return container

    def _hold(self, *namespaces, setup):
        """A process that keeps new namespaces until its input closes, which ends all that runs in them."""
        script = "\n".join([*setup, "echo ready", "exec cat"])
        command = ["unshare", *namespaces, "sh", "-ec", script]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._stack.enter_context(holder)
        assert holder.stdout.readline() == b"ready\n"
        return holder

    def _inside(self, name, command):
        """Arguments for `subprocess` that run a command where the service runs."""
        pid = self._containers[name].pid
        namespaces = [*NAMESPACES, f"--pid=/proc/{pid}/ns/pid_for_children"]
        path = os.pathsep.join(map(str, [Path(sys.executable).parent, binaries(), os.environ["PATH"]]))
        return {
            "args": ["nsenter", f"--target={pid}", *namespaces, f"--wdns={ROOT}", "--", *command],
            "env": {"PATH": path, **self.services[name].get("environment", {})},
            "stdin": subprocess.DEVNULL,
        }


def _ip(holder, *commands):
    enter = ["nsenter", f"--target={holder.pid}", "--net"]
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
