"""PBS, LSF and Flux, against commands that imitate them. The scripts that they are given really run."""

import pytest

from tests.site.sites import AWKWARD, assert_token_is_private

# Runs the rest of the arguments once for each of two hosts.
ON_TWO = 'for host in a b; do "$@" --host $host & done; wait'
ENDED = '[ -e "$F/canceled" ] && state={ended} || state={queued}'
CANCEL = 'touch "$F/canceled"'


def value_of(call, flag):
    return call[call.index(flag) + 1]


@pytest.fixture
def exercise(service, make_site, fake):
    """Runs a pilot of two nodes, and cancels a queued one. Gives the first submit's arguments and script."""

    def exercise(launcher, submit, script, job, **env):
        site = make_site(launcher, env=fake.env, values={"v": AWKWARD})
        id = site.request(nodes=2, cores=3, walltime=3601, queue=AWKWARD, account=AWKWARD)
        assert site.wait(id, "queued")["job"] == job
        [folder] = site.job_folders()
        text = (folder / script).read_text()
        fake.run_job(folder / script, **env)
        assert {host: node["cores"] for host, node in site.hosts(2).items()} == {"a": "0-2", "b": "0-2"}
        assert site.output_of(["printf", "%s", "{{site.v}}"]) == AWKWARD
        assert_token_is_private(folder / "pilot.json")
        site.cancel(id)
        site.until(lambda: not site.job_folders())

        (fake.folder / "canceled").unlink(missing_ok=True)
        site.wait(id := site.request(gpus=2), "queued")
        site.cancel(id)
        site.until(lambda: not site.job_folders())
        first, second = (call for call in fake.calls(submit) if call[0] not in ("jobs", "run", "cancel"))
        return first, second, text

    return exercise


def test_pbs(fake, exercise):
    listing = """printf '{"Jobs": {"7.pbs": {"Job_Name": "%s", "job_state": "%s"}}}' "$(<"$F/name")" $state"""
    fake.define(
        qsub='echo "$2" >"$F/name"; echo 7.pbs',
        qselect="echo 7.pbs",
        qstat=f"{ENDED.format(ended='F', queued='Q')}; {listing}",
        qdel=CANCEL,
        pbsdsh=f"shift; {ON_TWO}",
    )
    call, with_gpus, script = exercise("pbs", "qsub", "batch.sh", "7.pbs", PBS_JOBID="7.pbs")
    assert [value_of(call, f) for f in ("-l", "-q", "-A")] == [
        "select=2:ncpus=3:mpiprocs=1",
        AWKWARD,
        AWKWARD,
    ]
    assert value_of(with_gpus, "-l").endswith(":ngpus=2")
    assert "#PBS -l walltime=1:01:00\n" in script
    assert "#PBS -l place=scatter:shared\n" in script
    assert fake.calls("qdel")[-1] == ["7.pbs"]


def test_lsf(fake, exercise):
    fake.define(
        bsub='echo "$2" >"$F/name"; cat >"$F/stdin"; echo "Job <7> is submitted to queue <normal>."',
        bjobs=f'{ENDED.format(ended="EXIT", queued="PEND")}; echo "7|$state|$(<"$F/name")"',
        bkill=CANCEL,
        blaunch='for host in $2; do SLURMD_NODENAME=$host sh -c "${*:3}" & done; wait',  # names the agents
    )
    (hosts := fake.folder / "hosts").write_text("a\na\na\nb\nb\nb\n")
    call, with_gpus, script = exercise("lsf", "bsub", "batch.sh", "7", LSB_DJOB_HOSTFILE=str(hosts))
    assert [value_of(call, f) for f in ("-n", "-R", "-q", "-P")] == ["6", "span[ptile=3]", AWKWARD, AWKWARD]
    assert value_of(with_gpus, "-gpu") == "num=2"
    assert "#BSUB -W 1:01\n" in script
    assert "#BSUB" in (fake.folder / "stdin").read_text()
    assert fake.calls("bkill")[-1] == ["7"]


def test_flux(fake, exercise):
    fake.define(
        flux=f"""case $1 in
        batch) echo "${{2#*=}}" >"$F/name"; echo f7;;
        jobs) {ENDED.format(ended="CANCELED", queued="SCHED")}; echo "f7|$state|$(<"$F/name")";;
        cancel) {CANCEL};;
        run) for host in a b; do SLURMD_NODENAME=$host "${{@: -2}}" & done; wait;;
        esac"""
    )
    call, with_gpus, _ = exercise("flux", "flux", "job.sh", "f7")
    assert {"--nodes=2", "--nslots=2", "--cores-per-slot=3", "--time-limit=3601s"} <= set(call)
    assert [value_of(call, "--queue"), value_of(with_gpus, "--gpus-per-slot")] == [AWKWARD, "2"]
    assert ["cancel", "f7"] in fake.calls("flux")
