"""Pilots through a real sshd."""

import shlex

from tests.site.sites import AWKWARD, assert_token_is_private


def test_a_pilot_takes_free_hosts_and_leaves_no_token(service, make_site, sshd):
    site = make_site("ssh", hosts="w[1-2]", options=sshd, setup=f"export SET={shlex.quote(AWKWARD)}")
    first = site.request(nodes=2, cores=2)
    assert {host: node["cores"] for host, node in site.hosts(2).items()} == {"w1": "0-1", "w2": "0-1"}
    assert site.output_of('printf "%s %s" "${SSH_CONNECTION%% *}" "$SET"') == f"127.0.0.1 {AWKWARD}"
    sent = list(site.scratch.glob("pilot-*"))
    assert len(sent) == 2
    assert sent[0].stat().st_mode & 0o777 == 0o600
    sent[1].unlink()
    assert_token_is_private(sent[0])

    second, too_wide = site.request(), site.request(nodes=3)
    assert "the site has 2 hosts" in site.wait(too_wide, "failed")["reason"]
    site.until(lambda: site.pilot(second)["reason"] == "waiting for 1 free host")
    site.cancel(first)
    site.wait(second, "active")
    assert list(service.nodes()) == ["w1"]
    site.cancel(second)
    site.until(lambda: not list(site.scratch.glob("pilot-*")) and not list(service.home.rglob("pilot.json")))


def test_a_login_that_fails_shows_why(make_site, sshd):
    site = make_site("ssh", hosts="w1", options=[*sshd, "-oPubkeyAuthentication=no"])
    assert "Permission denied" in site.wait(site.request(), "failed")["stderr"]
