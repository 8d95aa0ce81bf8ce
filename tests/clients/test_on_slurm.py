"""Real programs on a real Slurm: the GROMACS example, MPI, and `pilotage run` inside an allocation."""

import json
import re
import shlex
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from pilotage import Client
from tests.clients.commands import output
from tests.rig.service import PILOTAGE
from tests.rig.slurm import session_slurm, slurm  # noqa: F401
from tests.rig.wait import until

EXAMPLE = Path(__file__).parents[2] / "examples/gromacs"
SUM_OF_RANKS = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    int rank, sum;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%s %d\n", getenv("SLURMD_NODENAME"), sum);
    return MPI_Finalize();
}
"""


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {', '.join(programs)}")


@pytest.fixture
def site(service, slurm, tmp_path, monkeypatch):  # noqa: F811
    """A service with the example's site, and a copy of the example as the current folder."""
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "example"))
    service.spawn("site", "cluster", "--launcher", "slurm", "--config", "site.toml", env=slurm.env)
    until(lambda: any(site["connected"] for site in service.get("/v1/sites")["sites"]), "the site")
    return service


@needs("gmx")
@pytest.mark.parametrize("binding", ["early", "late"])
def test_the_gromacs_ensemble(site, slurm, binding):  # noqa: F811
    slurm.hold_queue()
    [pilot] = json.loads(output(site, "plan", "ensemble.yaml", "--start", "--json"))["started"]
    id = output(site, "submit", "ensemble.yaml", "--binding", binding).strip()
    until(lambda: site.get(f"/v1/pilots/{pilot}")["state"] == "queued", "the pilot's job")
    units = site.get(f"/v1/workloads/{id}/units")["units"]
    assert {unit["pilot"] for unit in units} == {pilot if binding == "early" else None}
    shutil.rmtree("inputs")  # only what was staged can reach the units
    Path("analyse.sh").unlink()
    slurm.release_queue()

    assert output(site, "wait", id, timeout=180) == "18 done\n"
    units = site.get(f"/v1/workloads/{id}/units")["units"]
    assert {unit["pilot"] for unit in units} == {pilot}
    assert len({unit["host"] for unit in units}) == 2
    output(site, "fetch", "ensemble", "--to", "results")
    *replicas, last = Path("results/summary.txt").read_text().splitlines()
    assert len({line.split()[1] for line in replicas}) > 8  # each has its own velocities
    waters = int(Path("results/topol.top").read_text().split()[-1])
    assert -55 < float(re.match(r"16 replicas: potential energy (\S+)", last)[1]) / waters < -35
    for index in range(16):
        assert "Finished mdrun" in Path(f"results/replica.{index}/md.log").read_text()


@needs("mpicc", "mpirun")
def test_an_mpi_program_spans_the_nodes_of_its_unit(site):
    Path("sum.c").write_text(SUM_OF_RANKS)
    subprocess.run(["mpicc", "sum.c", "-o", "sum"], check=True)
    output(site, "pilot", "start", "--site", "cluster", "--nodes", 3, "--cores", 2)
    command = 'cat "$PILOTAGE_HOSTFILE" >&2; '
    command += 'mpirun --oversubscribe --hostfile "$PILOTAGE_HOSTFILE" -N "$PILOTAGE_CORES" ./sum'
    # The nodes are all this machine: they talk over loopback, and cannot each have cores or shared memory.
    settings = {"btl": "self,tcp", "btl_tcp_if_include": "lo", "oob_tcp_if_include": "lo", "pml": "ob1"}
    settings |= {"hwloc_base_binding_policy": "none", "mpi_yield_when_idle": "1", "rtc": "^hwloc"}
    env = {f"OMPI_MCA_{name}": value for name, value in settings.items()}
    env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    unit = {"command": command, "nodes": 2, "cores": 2, "inputs": ["sum"], "env": env, "timeout": 60}
    Path("mpi.json").write_text(json.dumps({"units": [unit]}))
    output(site, "submit", "mpi.json", "--wait", timeout=120)
    hosts = output(site, "logs", "mpi", "0", "--stderr").split()
    assert len(set(hosts)) == 2
    assert Counter(output(site, "logs", "mpi", "0").splitlines()) == {f"{host} 6": 2 for host in hosts}


def test_a_run_uses_exactly_its_uneven_allocation(make_service, slurm, gate, tmp_path):  # noqa: F811
    user = make_service(start=False, db=None)
    command = (
        f'echo "$PILOTAGE_HOST $SLURMD_NODENAME" > out; env > {tmp_path}/env.{{{{index}}}}; {gate.command}'
    )
    units = [{"name": "u", "array": "0-5", "command": command, "outputs": ["out"]}]
    (tmp_path / "w.json").write_text(json.dumps({"units": units}))
    script = (
        f"echo $SLURM_JOB_CPUS_PER_NODE; PILOTAGE_HOME={shlex.quote(str(user.home))} {PILOTAGE} run w.json"
    )
    slurm.run("sbatch", "-N2", "-n4", "-D", tmp_path, "-o", "job.log", "--wrap", script)
    until(lambda: len(list(tmp_path.glob("env.*"))) >= 4 or not slurm.jobs(), "four units to run")
    assert slurm.jobs(), (tmp_path / "job.log").read_text()

    [access] = (json.loads(path.read_text()) for path in user.home.glob("runs/*/latest/access.json"))
    with Client(access["url"], token := access["token"]) as client:
        cores = {node["host"]: node["cores"] for node in client.nodes()}
    assert sorted(cores.values()) == ["0", "0-2"]
    assert token not in subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True).stdout
    gate.open()
    until(lambda: not slurm.jobs(), "the job to end")
    log = (tmp_path / "job.log").read_text()
    assert log.startswith("3,1\n") and log.endswith("6 done\n"), log
    assert {path.read_text() for path in tmp_path.glob("u.*/out")} == {f"{host} {host}\n" for host in cores}
    assert not any(token in path.read_text() for path in tmp_path.glob("env.*"))
