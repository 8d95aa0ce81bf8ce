"""The site's own life and its commands, with the local launcher."""

import json
import re
import shlex
import socket

import psutil

from tests.clients.commands import output
from tests.rig.ports import reserve_port
from tests.rig.workloads import submit, unit
from tests.site.sites import AWKWARD, assert_token_is_private


def test_a_pilot_from_start_to_cancel(service, make_site):
    own_token = {"PILOTAGE_URL": service.url, "PILOTAGE_TOKEN": service.as_role("site", "login1").token}
    site = make_site(
        setup=f"export SET={shlex.quote(AWKWARD)}", values={"v": AWKWARD}, env=own_token, cores=3
    )
    said = output(service, "pilot", "start", "--site", "hpc", "--nodes", 2, "--walltime", "90m")
    assert "Pilot 1 at hpc is pending (2 x 3 cores for 1:30:00)" in said
    nodes = site.hosts(2)
    assert {host: node["cores"] for host, node in nodes.items()} == {
        f"{socket.gethostname()}-{n}": "0-2" for n in range(2)
    }
    script = 'printf "%s\\n" "$SET" "$1" "${PILOTAGE_TOKEN-none}" "$PWD"'
    seen = site.output_of(["sh", "-c", script, "sh", "{{site.v}}"]).splitlines()
    assert seen[:3] == [AWKWARD, AWKWARD, "none"]
    assert seen[3].startswith(str(site.scratch))
    assert_token_is_private(site.job_folders()[0] / "pilot.json")

    row = output(service, "pilots").splitlines()[1].split()
    assert row[:3] == ["1", "hpc", "active"]
    assert re.search(r"1:30:00 1:(30:00|2\d:\d\d) ", " ".join(row))  # the walltime, and the time left
    assert json.loads(output(service, "pilots", "--json")) == service.get("/v1/pilots")
    assert json.loads(output(service, "pilot", "cancel", 1, "--json"))["state"] == "canceled"
    site.until(lambda: not site.job_folders())
    assert not service.nodes()


def test_pilots_outlive_their_site_and_the_site_outlives_the_service(service, make_site, gate):
    site = make_site(max_pilots=1)
    workload = submit(service, unit("long", gate.command), unit("next"))
    workload.wait("long", state="running")
    before = site.until(lambda: site.pilot(1)["job"] and site.pilot(1))
    site.kill()
    site.start()
    service.kill()
    service.start()
    site.until(lambda: site.info()["connected"])
    gate.open()
    assert workload.wait()["ok"]
    assert workload.each("attempts") == {"long": 1, "next": 1}
    assert [(p["state"], p["job"]) for p in site.pilots()] == [("active", before["job"])]
    site.cancel(1)
    site.until(lambda: not site.job_folders())


def test_scenario_19_a_start_script_that_fails_pauses_the_site(service, make_site):
    site = make_site(setup="modul load gromacs", max_pilots=1)
    submit(service, unit("u"))
    assert "modul: command not found" in site.until(lambda: site.info()["paused"])
    assert [pilot["state"] for pilot in site.pilots()] == ["failed"] * 3
    shown = output(service, "pilots", 1)
    assert "exited with status 127" in shown
    assert "modul: command not found" in shown.partition("standard error")[2]
    assert "paused" in output(service, "sites")
    assert json.loads(output(service, "sites", "resume", "hpc", "--json"))["paused"] is None
    site.until(lambda: len(site.pilots()) > 3)


def test_scenario_19_an_agent_that_cannot_reach_the_service_says_so(make_site):
    url = f"http://127.0.0.1:{reserve_port()}"
    site = make_site(url=url, env={"PILOTAGE_CONNECT_SECONDS": "0.3"})
    assert url in site.wait(site.request(), "failed")["stderr"]


def test_a_setup_that_hangs_ends_with_the_walltime(make_site, gate):
    site = make_site(setup=["echo mounting >&2", gate.command])
    pilot = site.wait(site.request(walltime=2), "failed")
    assert pilot["reason"] == "its walltime ran out before an agent called in: mounting"
    site.until(lambda: not psutil.pid_exists(int(pilot["job"])))


def test_a_name_has_one_process_at_a_time(service, make_site):
    site = make_site()
    assert "already connected" in output(service, "site", "hpc", "--launcher", "local", status=1)
    site.process.terminate()
    assert site.process.wait() == 0


def test_scenario_20_pilots_killed_after_useful_work_are_no_failed_starts(service, make_site):
    site = make_site(max_pilots=1)
    for id in range(1, 5):  # one more than would pause the site
        assert site.output_of("echo useful") == "useful\n"
        site.preempt(id)
        site.wait(id, "failed")
        assert site.info()["paused"] is None
    site.until(lambda: not site.job_folders())


def test_scenario_21_a_chain_needs_one_pilot_however_slowly_it_starts(service, make_site, gate):
    site = make_site(setup=gate.command, max_pilots=10, idle_timeout=2)
    chain = submit(service, *(unit(f"u{n}", after=[f"u{n - 1}"] if n else []) for n in range(10)))
    site.until(site.pilots)
    site.wait(1, "queued")
    assert not chain.do("wait", timeout=2.5)["reached"]  # longer than the idle timeout
    gate.open()
    assert chain.wait()["ok"]
    assert "idle" in site.wait(1, "done")["reason"]
    assert len(site.pilots()) == 1


def test_a_site_that_cannot_work_says_why(service, tmp_path):
    (config := tmp_path / "site.toml").write_text("setups = []")
    for arguments, cause in [
        (["hpc", "--launcher", "local", "--config", config], "did you mean 'setup'?"),
        (["hpc", "--launcher", "ssh"], "needs `hosts`"),
        (["../hpc", "--launcher", "local"], "a site's name is"),
    ]:
        assert cause in output(service, "site", *arguments, status=2)
    assert service.get("/v1/sites") == {"sites": []}
