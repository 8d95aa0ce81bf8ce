"""What needs root: small disks, and a network for each agent. It all ends with our own namespaces."""

import os
import subprocess
import sys
from contextlib import contextmanager

_INSIDE = "FAULT_NAMESPACES"
_DISK_SIZE = "256m"


def is_isolated():
    return _INSIDE in os.environ


def enter_namespaces():
    """Start this program again where it has no route out, and whence no mount or process can leak."""
    namespaces = ["--net", "--mount", "--ipc", "--pid", "--mount-proc", "--kill-child"]
    init = ["bash", "-c", 'ip link set lo up && "$@"; exit', "init"]  # bash stays, to reap orphans
    command = ["unshare", *namespaces, *init, sys.executable, *sys.orig_argv[1:]]
    os.execvpe("unshare", command, os.environ | {_INSIDE: "1"})


class Disk:
    """A tmpfs; or without root a plain folder, which is never filled."""

    def __init__(self, path):
        self.path = path

    def __enter__(self):
        self.path.mkdir()
        if is_isolated():
            _run("mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", "faults", self.path)
        return self

    def __exit__(self, *_):
        if is_isolated():
            _run("umount", "--lazy", self.path)

    @contextmanager
    def full(self):
        assert self.path.is_mount(), "only a disk of its own may be filled"
        filler = self.path / "filler"
        with filler.open("wb", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(2**20))
            except OSError:
                pass
        try:
            yield
        finally:
            filler.unlink()


class Network:
    """A namespace on one cable. `enter` runs a command in it, which reaches the services at `gateway`."""

    def __init__(self, folder, number):
        self._file, self._cable = folder / f"network-{number}", f"cable{number}"
        self.gateway, self._address = f"10.0.{number}.1", f"10.0.{number}.2"
        self.enter = ["nsenter", f"--net={self._file}"]

    def __enter__(self):
        self._file.touch()
        _run("unshare", f"--net={self._file}", "true")
        peer = ["peer", "name", "eth0", "netns", self._file]
        _run("ip", "link", "add", "name", self._cable, "up", "type", "veth", *peer)
        _run("ip", "address", "add", f"{self.gateway}/24", "dev", self._cable)
        _run(*self.enter, "ip", "address", "add", f"{self._address}/24", "dev", "eth0")
        _run(*self.enter, "ip", "link", "set", "eth0", "up")
        return self

    def __exit__(self, *_):
        _run("umount", self._file)

    @contextmanager
    def unplugged(self):
        """Packets vanish, and neither end's connections are told."""
        _run("ip", "link", "set", self._cable, "down")
        try:
            yield
        finally:
            _run("ip", "link", "set", self._cable, "up")


def _run(*command):
    subprocess.run(command, check=True)
