"""A download that breaks goes on from where it was."""

import os

from pilotage.sdk.locator import Locator
from pilotage.sdk.transfers import Transfers
from tests.agent.files import sha256
from tests.rig.proxy import Proxy
from tests.rig.workloads import submit, unit


def test_only_the_rest_is_sent_after_a_break(cluster, tmp_path):
    (tmp_path / "data").write_bytes(data := os.urandom(2**25))
    work = submit(cluster, unit("u", ["cp", str(tmp_path / "data"), "out"], outputs=["out"]))
    assert work.wait()["ok"]
    route, counts = f"{work.unit_path('u')}/outputs/out", []
    with Proxy(cluster.url) as proxy, Transfers(Locator(proxy.url, cluster.token)) as transfers:

        def break_once(done):
            if done and not any(counts):
                proxy.cut()
                proxy.restore()
            counts.append(done)

        transfers.download(route, sha256(data), tmp_path / "got", progress=break_once)
    assert (tmp_path / "got").read_bytes() == data
    assert counts == sorted(counts)
    assert len(set(counts)) < len(counts)  # one is told again between tries

    rest = cluster.http.get(route, headers={"Range": f"bytes={len(data) - 3}-"})
    assert (rest.status_code, rest.content) == (206, data[-3:])
    assert rest.headers["Content-Range"] == f"bytes {len(data) - 3}-{len(data) - 1}/{len(data)}"
    assert cluster.http.get(route, headers={"Range": f"bytes={len(data)}-"}).content == data
