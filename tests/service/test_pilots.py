"""Pilots over sockets, with a scripted site and scripted agents."""

import pytest

from tests.rig.api import ok, refusal
from tests.rig.manifests import inline, stored
from tests.rig.scripted import ScriptedSite
from tests.rig.stream import content
from tests.rig.workloads import submit, unit


def request(api, **shape):
    return ok(api.http.post("/v1/pilots", json={"site": "hpc", "cores": 2, "walltime": 1000, **shape}))["id"]


def test_a_pilots_nodes_grow_expire_and_shrink_and_its_token_ends_with_it(service, scripted_agent):
    site = ScriptedSite(service, "hpc")
    id = request(service, nodes=2)
    assert service.get(f"/v1/pilots/{id}")["reason"] == "the site hpc is not connected"
    superseded = service.with_token(ok(site.api.http.post(f"/v1/pilots/{id}/launch"))["token"])
    token = site.launch(id)
    refusal(superseded.http.post("/v1/agents/none/goodbye"), 401)
    with service.stream() as stream:
        stream.next()
        for rank in "01":
            scripted_agent(token, f"n{rank}").connect(age=100)
            grown, pilot = stream.next_change(), service.get(f"/v1/pilots/{id}")
            assert grown["grow"]["execution"]["nodelist"] == [f"n{rank}"]
            assert (grown["up"], grown["expires"]) == (rank, {rank: pilot["expires"]})
    assert pilot["expires"] == pytest.approx(pilot["started"] + 1000, abs=0.01)

    service.kill()
    service.start()
    with service.stream() as stream:
        assert stream.next()["expires"] == {"0-1": pilot["expires"]}
        ok(token.http.post("/v1/agents/none/goodbye"))
        assert ok(service.http.post(f"/v1/pilots/{id}/cancel"))["state"] == "canceled"
        assert content(stream.next_change()) == {"down": "0-1", "shrink": "0-1"}
    refusal(token.http.post("/v1/agents/none/goodbye"), 401)
    assert not service.snapshot().get("expires")


def test_a_site_reads_only_the_inputs_bound_to_its_pilots_even_after_a_restart(service):
    site, other = ScriptedSite(service, "hpc"), ScriptedSite(service, "other")
    id, hash = request(service), stored(b"x")["hash"]
    early = submit(service, unit("u", inputs=["in"]), binding="early", files={"in": [inline(b"x")]})
    late = submit(service, unit("u", inputs=["in"]), files={"in": [inline(b"y")]})
    service.kill()
    service.start()
    with site.connected() as duties:
        assert next(duties)[0]["prefetch"] == [{"workload": early.id, "hash": hash, "size": 1}]

    def read(reader, hash, workload):
        return reader.api.http.get(f"/v1/blobs/{hash}", params={"workload": workload.id, "pilot": id})

    assert read(site, hash, early).content == b"x"
    refusal(read(other, hash, early), 403)
    refusal(read(site, stored(b"y")["hash"], late), 403)


def test_the_cap_and_the_pause_are_stored(service):
    site = ScriptedSite(service, "hpc", max_pilots=3)
    submit(service, unit("u", array="0-99"))
    with site.connected() as duties:
        ids = [duty["pilot"]["id"] for duty in next(filter(None, duties))]
        for id in ids:
            site.launch(id)
    service.kill()
    service.start()
    for id in ids:
        assert site.report(id, "gone", stderr="no such partition")["state"] == "failed"
    service.kill()
    service.start()
    assert "no such partition" in service.get("/v1/sites")["sites"][0]["paused"]
    assert [pilot["stderr"] for pilot in service.get("/v1/pilots")["pilots"]] == ["no such partition"] * 3


def test_bad_requests_about_pilots_are_refused(service):
    site, other = ScriptedSite(service, "hpc"), ScriptedSite(service, "other")
    ann, bob = service.as_role("user", "ann"), service.as_role("user", "bob")
    id = request(ann)
    assert "hpc" in refusal(ann.http.post("/v1/pilots", json={"site": "hcp"}), 404)
    assert "nodes" in refusal(ann.http.post("/v1/pilots", json={"site": "hpc", "nodes": 0}), 422)
    assert "99" in refusal(ann.http.post("/v1/workloads", json={"units": [unit("u")], "pilots": [99]}), 422)
    assert "ann" in refusal(bob.http.post(f"/v1/pilots/{id}/cancel"), 403)
    refusal(other.api.http.post(f"/v1/pilots/{id}/launch"), 403)
    refusal(other.api.http.put("/v1/sites/hpc", json={"launcher": "local"}), 403)
    with site.connected() as duties:
        assert [duty["pilot"]["state"] for duty in next(duties)] == ["pending"]
        refusal(site.api.http.get("/v1/sites/hpc/duties"), 409)
