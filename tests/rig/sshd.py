"""A real sshd on loopback, with keys of its own. A test file imports the fixture `sshd`."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.rig.ports import reserve_port
from tests.rig.wait import until

_SSHD = "/usr/sbin/sshd"
_SERVER = """\
ListenAddress 127.0.0.1:{port}
HostKey "{folder}/host"
AuthorizedKeysFile "{folder}/user.pub"
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
PermitRootLogin prohibit-password
"""
_CLIENT = """\
Host *
HostName 127.0.0.1
Port {port}
IdentityFile "{folder}/user"
IdentitiesOnly yes
UserKnownHostsFile "{folder}/known"
"""


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    """The options with which `ssh` reaches it, under any host name."""
    if not (shutil.which(_SSHD) and shutil.which("ssh")):
        pytest.skip("needs sshd and ssh (openssh-server)")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    folder, port = tmp_path_factory.mktemp("sshd"), reserve_port()
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "server").write_text(_SERVER.format(folder=folder, port=port))
    (folder / "client").write_text(_CLIENT.format(folder=folder, port=port))
    with subprocess.Popen([_SSHD, "-D", "-f", folder / "server", "-E", folder / "log"]) as server:
        try:
            until(lambda: _listens(port), "sshd")
            yield ["-F", str(folder / "client")]
        finally:
            server.terminate()
