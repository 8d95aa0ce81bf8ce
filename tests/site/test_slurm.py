"""Pilots on a real Slurm."""

import shlex

import pytest

from tests.site.sites import AWKWARD, assert_token_is_private


def next_with(stream, key):
    while key not in (message := stream.next()):
        pass
    return message


def test_nodes_grow_and_shrink_and_a_drained_host_comes_back_drained(service, make_site, slurm):
    site = make_site("slurm", env=slurm.env, setup=f"export SET={shlex.quote(AWKWARD)}", queue="main")
    with service.stream() as stream:
        id = site.request(nodes=2, cores=3, walltime="10m")
        grown = [next_with(stream, "grow") for _ in range(2)]
        pilot = site.wait(id, "active")
        assert [delta["expires"] for delta in grown] == [{delta["up"]: pilot["expires"]} for delta in grown]
        assert pilot["expires"] == pytest.approx(pilot["started"] + 600, rel=0, abs=0.01)
        assert {host: node["cores"] for host, node in service.nodes().items()} == {"n1": "0-2", "n2": "0-2"}
        assert slurm.run("squeue", "-h", "-o", "%i %D %C %l") == f"{pilot['job']} 2 6 10:00\n"
        assert_token_is_private(site.job_folders()[0] / "pilot.json")

        service.do("drain", "hpc:n1", reason="bad memory")
        assert site.output_of('printf "%s %s" "$PILOTAGE_HOST" "$SET"') == f"n2 {AWKWARD}"
        site.cancel(id)
        assert next_with(stream, "shrink")["shrink"] == "0-1"
    site.until(lambda: not slurm.jobs() and not site.job_folders())

    id = site.request(nodes=4, cores=1)
    states = site.until(lambda: (n := site.hosts(4))["n1"]["state"] == "drained" and n)
    assert [states[host]["state"] for host in ("n2", "n3", "n4")] == ["up"] * 3
    assert [hold["reason"] for hold in states["n1"]["holds"]] == ["bad memory"]

    slurm.run("scancel", site.pilot(id)["job"])
    site.until(lambda: site.pilot(id)["ended"] and not site.job_folders())
    assert not service.nodes()


def test_a_queued_pilot_says_why_and_can_be_canceled_from_either_side(make_site, slurm):
    slurm.hold_queue()
    site = make_site("slurm", env=slurm.env)
    ours, theirs = site.request(), site.request()
    site.until(lambda: [pilot["reason"] for pilot in site.pilots()] == ["Slurm says: PartitionDown"] * 2)
    site.cancel(ours)
    slurm.run("scancel", site.pilot(theirs)["job"])
    assert "CANCELLED" in site.wait(theirs, "failed")["reason"]
    site.until(lambda: not slurm.jobs() and not site.job_folders())


def test_a_pilot_that_fails_to_start_shows_its_stderr(make_site, slurm):
    site = make_site("slurm", env=slurm.env, setup="modul load gromacs")
    refused, broken = site.request(queue="nowhere"), site.request(nodes=2)
    assert "invalid partition" in site.wait(refused, "failed")["stderr"].lower()
    assert site.wait(broken, "failed")["reason"].endswith("modul: command not found")
