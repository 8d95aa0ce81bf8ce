"""Staged files over sockets: who may read them, when they go, and where they are kept."""

import subprocess
import time

import pytest

from tests.rig.api import ok, refusal
from tests.rig.manifests import inline, stored
from tests.rig.workloads import submit, unit

UNSHARE = ["unshare", "--map-root-user", "--mount"]


def put(api, content, **params):
    return api.http.put(f"/v1/blobs/{stored(content)['hash']}", content=content, params=params)


def get(api, content, **params):
    return api.http.get(f"/v1/blobs/{stored(content)['hash']}", params=params)


def is_missing(api, content):
    return bool(ok(api.http.post("/v1/blobs/missing", json={"hashes": [stored(content)["hash"]]}))["missing"])


def submit_reading(api, *contents):
    for content in contents:
        if is_missing(api, content):
            ok(put(api, content))
    files = {content.decode(): [stored(content)] for content in contents}
    return submit(api, unit("u", inputs=list(files)), files=files)


def output(workload, name, path):
    return workload.api.http.get(f"{workload.unit_path(name)}/outputs/{path}")


def kept(folder):
    return {path.read_bytes() for path in folder.glob("*/*")}


@pytest.fixture
def join(scripted_agent):
    """Connects an agent with a token of its own, which is its `api`."""

    def join(service, host):
        agent = scripted_agent(service.as_role("agent", host), host)
        agent.connect()
        return agent

    return join


def test_outputs_are_whole_by_done_stay_apart_and_outlive_a_failure(service, join):
    agent = join(service, "n")
    workload = submit(service, unit("good", outputs=["out"]), unit("bad", outputs=["out", "absent"]))
    good, bad = agent.next_run()["key"], agent.next_run()["key"]
    big = bytes(range(256)) * 10_000
    agent.report(steps=[{"key": good, "state": "staging_out", "time": time.time()}])
    assert not workload.do("wait", units=["good"], timeout=0)["reached"]
    ok(put(agent.api, big, workload=workload.id))
    agent.finish(good, outputs=[stored(big, "out")])
    agent.finish(bad, outcome="failed", reason="no output 'absent'", outputs=[inline(b"log", "out")])
    service.kill()
    service.start()
    assert workload.each("reason") == {"good": None, "bad": "no output 'absent'"}
    assert [output(workload, name, "out").content for name in ("good", "bad")] == [big, b"log"]
    assert "absent" in refusal(output(workload, "bad", "absent"), 404)


def test_the_files_of_an_attempt_that_was_given_up_are_refused(service, join):
    stale = join(service, "stale")
    workload = submit(service, unit("u", inputs=["in"], outputs=["out"]), files={"in": [inline(b"in")]})
    old = stale.next_run()["key"]
    stale.start(old)
    stale.disconnect()
    ok(stale.api.http.post(f"/v1/agents/{stale.hello['agent']}/goodbye"))
    fresh = join(service, "fresh")
    new = fresh.next_run()["key"]
    assert stale.connect(attempts=[old])["forget"] == [old]
    refusal(put(stale.api, b"stale", workload=workload.id), 403)
    refusal(get(stale.api, b"in", workload=workload.id, unit=0), 403)
    stale.finish(old, outputs=[inline(b"stale", "out")])
    refusal(output(workload, "u", "out"), 404)
    fresh.finish(new, outputs=[inline(b"fresh", "out")])
    assert output(workload, "u", "out").content == b"fresh"
    assert not kept(service.home / "blobs")


def test_knowing_a_hash_gives_no_access(service, join):
    ann, bob = service.as_role("user", "ann"), service.as_role("user", "bob")
    hers = join(service, "hers")
    secret = submit_reading(ann, b"secret")
    hers.next_run()
    assert get(hers.api, b"secret", workload=secret.id, unit=0).content == b"secret"

    assert (is_missing(ann, b"secret"), is_missing(bob, b"secret")) == (False, True)
    spec = {"units": [unit("u", inputs=["in"])], "files": {"in": [stored(b"secret")]}}
    assert "was not uploaded" in refusal(bob.http.post("/v1/workloads", json=spec), 422)
    refusal(get(bob, b"secret", workload=secret.id, unit=0), 403)
    refusal(bob.http.get(f"{secret.path}/outputs"), 403)
    assert "SHA-256" in refusal(bob.http.put(f"/v1/blobs/{stored(b'secret')['hash']}", content=b"x"), 422)
    assert is_missing(bob, b"secret")

    his = join(service, "his")
    own = submit(bob, unit("u", cores=2, outputs=["out"]))
    key = his.next_run()["key"]
    for workload in (secret, own):
        refusal(get(his.api, b"secret", workload=workload.id, unit=0), 403)
    his.finish(key, outputs=[stored(b"secret", "out")])
    refusal(output(own, "u", "out"), 404)


def test_deleting_a_workload_frees_only_what_nothing_else_uses(service):
    ann, bob = service.as_role("user", "ann"), service.as_role("user", "bob")
    first = submit_reading(ann, b"own", b"shared", b"uploaded")
    second = submit_reading(bob, b"shared")
    ok(put(bob, b"uploaded"))
    for workload, left in [(first, {b"shared", b"uploaded"}), (second, {b"uploaded"})]:
        workload.do("cancel")
        workload.wait()
        ok(workload.delete())
        assert kept(service.home / "blobs") == left
    assert is_missing(ann, b"own")


def test_the_blob_store_can_be_an_fsspec_url(make_service, join):
    service = make_service(args=["--blobs", "memory://bucket/blobs"])
    agent = join(service, "n")
    workload = submit_reading(service, b"in")
    key = agent.next_run()["key"]
    assert get(agent.api, b"in", workload=workload.id, unit=0).content == b"in"
    ok(put(agent.api, b"out", workload=workload.id))
    agent.finish(key, outputs=[stored(b"out", "out")])
    assert output(workload, "u", "out").content == b"out"
    assert not kept(service.home / "blobs")
    ok(workload.delete())


def test_a_full_blob_store_refuses_the_file_with_that_reason_and_the_service_stays_up(make_service, tmp_path):
    (blobs := tmp_path / "small").mkdir()
    wrapper = [*UNSHARE, "sh", "-ec", 'mount -t tmpfs -o size=1m none "$0"; exec "$@"', blobs]
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    service = make_service(args=["--blobs", blobs], wrapper=wrapper)
    for size in (2**20 + 100, 5 * 2**20):
        assert "No space left" in refusal(put(service, bytes(size)), 507)
        assert is_missing(service, bytes(size))
    assert service.is_ready()
    ok(put(service, bytes(900_000)))  # nothing of the others was left behind
