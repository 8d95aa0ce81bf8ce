"""A real Slurm of four nodes, on loopback. A test file imports the fixtures `slurm` and `session_slurm`."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.rig.ports import reserve_port
from tests.rig.wait import until

HOSTS = ("n1", "n2", "n3", "n4")
CORES = 8  # that each node claims; nothing is enforced

_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
_PROGRAMS = ("mungekey", "munged", "slurmctld", "slurmd", "sbatch", "unshare")
_CONFIG = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=10
{nodes}
PartitionName=main Nodes=ALL Default=YES State=UP
"""


class Slurm:
    """`env` is what Slurm's commands, and a site, need in their environment."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="slurm-"))  # a socket's path must be short
        self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        self._daemons = []

    def start(self):
        folder = self.folder
        folder.chmod(0o755)
        nodes = "\n".join(
            f"NodeName={host} NodeHostname=localhost NodeAddr=127.0.0.1 Port={reserve_port()} "
            f"CPUs={CORES} RealMemory=4000"
            for host in HOSTS
        )
        (folder / "slurm.conf").write_text(_CONFIG.format(folder=folder, port=reserve_port(), nodes=nodes))
        self.run("mungekey", "-c", "-k", folder / "munge.key")
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        self._daemon("munged", "-F", "-f", *(f"--{flag}={folder}/munge.{end}" for flag, end in files.items()))
        until((folder / "munge.sock").exists, "munged")
        self._daemon("slurmctld", "-D")
        until(lambda: "UP" in self.run("scontrol", "ping", check=False), "slurmctld")
        for host in HOSTS:
            (folder / f"spool-{host}").mkdir()
            self._daemon("slurmd", "-D", "-N", host)
        until(self._is_idle, "Slurm's nodes")

    def run(self, *command, check=True):
        """The output of one of Slurm's commands."""
        result = subprocess.run(command, env=self._environment, capture_output=True, text=True, timeout=60)
        assert not (check and result.returncode), result.stderr
        return result.stdout

    def jobs(self):
        """The state of each job that has not ended, by id."""
        return dict(line.split() for line in self.run("squeue", "-h", "-o", "%i %T").splitlines())

    def hold_queue(self):
        """Jobs stay pending until `release_queue`."""
        self.run("scontrol", "update", "partition=main", "state=down")

    def release_queue(self):
        self.run("scontrol", "update", "partition=main", "state=up")

    def clear(self):
        if jobs := self.jobs():
            self.run("scancel", *jobs, check=False)
        self.release_queue()
        until(self._is_idle, "Slurm's jobs to end")

    def close(self):
        for daemon in reversed(self._daemons):
            daemon.terminate()
            daemon.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def _environment(self):
        outer = {name: value for name, value in os.environ.items() if not name.startswith("SLURM")}
        return outer | self.env | {"PATH": _PATH}

    def _daemon(self, *command):
        # Slurm listens on the address of the host's name, and so do the jobs' own `srun`.
        on_loopback = ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"]
        with (self.folder / "log").open("ab") as log:
            self._daemons.append(
                subprocess.Popen(
                    [*on_loopback, *command],
                    env=self._environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            )

    def _is_idle(self):
        assert all(daemon.poll() is None for daemon in self._daemons), (self.folder / "log").read_text()
        return self.run("sinfo", "-hN", "-o", "%T", check=False).split() == ["idle"] * len(HOSTS)


@pytest.fixture(scope="session")
def session_slurm():
    if missing := [program for program in _PROGRAMS if not shutil.which(program, path=_PATH)]:
        pytest.skip(f"needs Slurm (slurm-wlm and munge); there is no {', '.join(missing)}")
    if os.geteuid() or subprocess.run(["unshare", "--uts", "true"], capture_output=True).returncode:
        pytest.skip("needs root, and the right to make namespaces, to start Slurm")
    slurm = Slurm()
    try:
        slurm.start()
        yield slurm
    finally:
        slurm.close()


@pytest.fixture
def slurm(session_slurm):
    """An idle Slurm with the nodes n1 to n4. Its jobs are canceled after the test."""
    yield session_slurm
    session_slurm.clear()
