"""A batch system that fails, lies or says nothing."""

import pytest

from tests.rig.workloads import submit, unit
from tests.site.sites import AWKWARD


def after_more_queries(site, fake, count):
    seen = len(fake.calls("squeue"))
    site.until(lambda: len(fake.calls("squeue")) >= seen + count)


def test_scenario_16_a_failed_or_empty_query_means_unknown(service, make_site, fake, gate):
    site = make_site("slurm", env=fake.env, max_pilots=5, write_off_after=1)
    fake.define(squeue='cat "$F/jobs"')
    submit(service, unit("u", gate.command, array="0-19"))
    site.until(lambda: [pilot["state"] for pilot in site.pilots()] == ["queued"] * 5)
    for call in fake.calls("sbatch"):
        fake.run_job(call[-1])
    site.until(lambda: [pilot["state"] for pilot in site.pilots()] == ["active"] * 5)
    for squeue in ["echo 'slurm_load_jobs error: Socket timed out' >&2; exit 1", "true"]:
        fake.define(squeue=squeue)
        after_more_queries(site, fake, 4)  # longer than `write_off_after`
        assert all("unknown" in pilot["reason"] for pilot in site.pilots())
    site.kill()
    site.start()
    fake.define(squeue='cat "$F/jobs"')
    site.until(lambda: not any(pilot["reason"] for pilot in site.pilots()))
    assert [pilot["state"] for pilot in site.pilots()] == ["active"] * 5
    assert (len(fake.calls("sbatch")), fake.calls("scancel")) == (5, [])


@pytest.mark.parametrize("ending", ["exec sleep 60", "echo 'Socket timed out on send/recv' >&2; exit 1"])
def test_scenario_17_a_submit_that_times_out_is_adopted(make_site, fake, ending):
    fake.define(sbatch=f"{fake.ACCEPT}; {ending}", squeue="true")
    site = make_site("slurm", env=fake.env, command_timeout=2)
    id = site.request()
    site.until(lambda: "unknown" in (site.pilot(id)["reason"] or ""))
    fake.define(squeue='cat "$F/jobs"')
    assert site.wait(id, "queued")["job"] == "1"
    assert len(fake.calls("sbatch")) == 1


def test_a_site_killed_during_a_submit_adopts_the_job(make_site, fake, gate):
    fake.define(sbatch=f"{fake.ACCEPT}; {gate.command}")
    site = make_site("slurm", env=fake.env)
    id = site.request()
    site.until((fake.folder / "jobs").read_text)
    site.kill()
    site.start()
    assert site.wait(id, "queued")["job"] == "1"
    assert len(fake.calls("sbatch")) == 1


def test_scenario_18_an_unknown_job_is_written_off_and_replaced(service, make_site, fake):
    fake.define(squeue="echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1")
    site = make_site("slurm", env=fake.env, max_pilots=1, write_off_after=1)
    submit(service, unit("u"))
    first, second = site.until(lambda: len(pilots := site.pilots()) == 2 and pilots)
    assert first["state"] == "failed"
    assert "written off" in first["reason"]
    assert "Invalid job id" in first["reason"]
    assert second["requested"] >= first["ended"]
    assert site.until(lambda: fake.calls("scancel"))[0][-1] == "1"


def test_a_refused_submit_fails_the_pilot_with_the_refusal(make_site, fake):
    fake.define(sbatch="echo 'sbatch: error: Invalid account' >&2; exit 1")
    site = make_site("slurm", env=fake.env, options=["--comment", AWKWARD])
    pilot = site.wait(site.request(queue=AWKWARD, account=f"-{AWKWARD}"), "failed")
    assert "Invalid account" in pilot["reason"]
    [call] = fake.calls("sbatch")
    given = [call[call.index(flag) + 1] for flag in ("--partition", "--account", "--comment")]
    assert given == [AWKWARD, f"-{AWKWARD}", AWKWARD]
    site.until(lambda: not site.job_folders())
