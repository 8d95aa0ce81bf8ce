"""The Slurm allocation that `pilotage run` finds itself in: one agent on each node, started by srun."""

import ipaddress
import json
import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pilotage.protocol.access import AccessFile, default_home, write_private
from pilotage.protocol.problems import PilotageError

_ACCESS = "PILOTAGE_ACCESS"  # unlike a command line, the environment is hidden from other users


@dataclass(frozen=True)
class Allocation:
    """`address` is where its nodes reach this machine."""

    job: str
    nodes: int
    address: str

    @classmethod
    def around_us(cls) -> Self | None:
        """None also inside a unit, whose pilot's nodes are not its own."""
        job, nodes = os.environ.get("SLURM_JOB_ID"), os.environ.get("SLURM_JOB_NUM_NODES", "")
        if not (job and nodes.isdecimal()) or "PILOTAGE_UNIT" in os.environ:
            return None
        asking = [*_on_each(int(nodes)), "printenv", "SLURM_LAUNCH_NODE_IPADDR"]
        try:
            told = subprocess.run(
                asking, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
            )
            seen = {ipaddress.ip_address(line) for line in told.stdout.split()}
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            cause = (getattr(error, "stderr", "") or str(error)).strip().partition("\n")[0]
            raise PilotageError(
                f"cannot use the nodes of Slurm job {job}: {cause}; --here runs on this machine alone"
            ) from None
        outer = next((address for address in seen if not address.is_loopback), None)
        if outer and outer.is_unspecified:
            return cls(job, int(nodes), socket.gethostname())
        return cls(job, int(nodes), str(outer or "127.0.0.1"))

    def agents(self, options: list[str], access: AccessFile) -> tuple[list[str], dict[str, str]]:
        """The command that starts the agents, and its environment. They leave when its input ends."""
        command = [*_on_each(self.nodes), sys.executable, "-P", "-m", __name__, *options]
        return command, os.environ | {_ACCESS: json.dumps(access)}


def _on_each(nodes: int) -> list[str]:
    """One task a node, which has all that the job has there, and lets units start steps of their own."""
    return [
        "srun",
        f"--nodes={nodes}",
        f"--ntasks={nodes}",
        "--ntasks-per-node=1",
        "--overlap",
        "--whole",
        "--cpu-bind=none",
        "--mpi=none",
        "--export=ALL",
        "--kill-on-bad-exit",
    ]


def _become_agent() -> None:
    """On a node. The user's own options come last, and so replace what Slurm says."""
    environment = dict(os.environ)
    access: AccessFile = json.loads(environment.pop(_ACCESS))
    environment.update(PILOTAGE_URL=access["url"], PILOTAGE_TOKEN=access["token"])
    if "ca" in access:  # the node may not share our files
        default_home().mkdir(0o700, parents=True, exist_ok=True)
        write_private(trusted := Path(default_home(), "trusted.pem"), access["ca"].encode())
        environment["PILOTAGE_CA"] = str(trusted)
    cores = int(environment["SLURM_CPUS_ON_NODE"])
    memory = int(
        environment.get("SLURM_MEM_PER_NODE") or int(environment.get("SLURM_MEM_PER_CPU", 0)) * cores
    )
    sizes = [f"--cores={cores}", *([f"--memory={memory}"] if memory else [])]
    agent = [sys.executable, "-P", "-m", "pilotage.cli", "agent", f"--host={environment['SLURMD_NODENAME']}"]
    os.execve(sys.executable, [*agent, *sizes, *sys.argv[1:]], environment)  # units see what it starts with


if __name__ == "__main__":
    _become_agent()
