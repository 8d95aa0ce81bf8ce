"""Under early binding, inputs reach the site while their pilot is queued."""

import hashlib
import os

from pilotage import Client
from tests.rig.workloads import Workload, unit


def test_inputs_arrive_during_the_wait_and_within_the_cache_size(
    service, make_site, gate, tmp_path, monkeypatch
):
    site = make_site(setup=gate.command, cache_size="1M")
    (cache := site.scratch / "prefetched").mkdir()
    (cache / ("0" * 64)).write_bytes(bytes(600_000))  # an earlier workload's
    monkeypatch.chdir(tmp_path)
    contents = {"large": os.urandom(1_100_000), "fits": os.urandom(600_000)}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    hashes = [hashlib.sha256(content).hexdigest() for content in contents.values()]

    site.wait(id := site.request(), "queued")
    work = {"binding": "early", "units": [unit("u", "sha256sum large fits", inputs=list(contents))]}
    with Client(service.url, service.token) as client:
        workload = Workload(service, client.submit(work).id)
    site.until(lambda: [path.name for path in cache.iterdir()] == hashes[1:])
    assert (cache / hashes[1]).read_bytes() == contents["fits"]
    assert site.pilot(id)["state"] == "queued"

    gate.open()
    assert workload.wait()["ok"]
    assert workload.output("u").decode().split()[::2] == hashes
