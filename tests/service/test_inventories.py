"""Real clusters' files, odd host names, and the largest inventory."""

import json
from pathlib import Path

import pytest

from pilotage.cli.declaring import with_hosts
from pilotage.cli.inventory import declare
from tests.rig.api import inventory, refusal
from tests.rig.fold import Fold

SAMPLES = Path(__file__).parents[3] / "shared/samples/flux-R"


def sample(name):
    if not SAMPLES.is_dir():
        pytest.skip("needs ../shared/samples/flux-R")
    return json.loads((SAMPLES / f"{name}.json").read_bytes())


@pytest.mark.parametrize(
    "name", ["usernetes-1", "apps-helm-lammps", "coral2-properties", "coral2-rabbit-graph", "sched-split"]
)
def test_a_real_inventory_reaches_the_stream_whole(shared_service, name):
    document = sample(name)
    shared_service.load(document)
    snapshot = shared_service.snapshot()
    assert Fold.of(snapshot) == Fold.of(snapshot | {"resources": document})
    assert snapshot["resources"].get("scheduling") == document.get("scheduling")
    host = Fold.of(snapshot).hosts[0]
    shared_service.do("drain", host)
    assert shared_service.nodes(host)[host]["state"] == "drained"


@pytest.mark.parametrize(
    ("name", "missing"), [("sched-shell-combined", "nodelist"), ("sched-rv1-graph", "rank")]
)
def test_an_incomplete_real_file_is_refused(shared_service, name, missing):
    assert missing in refusal(shared_service.http.put("/v1/inventory", json=sample(name)), 422)


def test_host_names_keep_their_case_and_may_be_all_digits(shared_service):
    shared_service.load(inventory("a,A,007", "0-2"))
    assert shared_service.do("drain", "A")["changed"] == "1"
    assert shared_service.do("drain", "2")["changed"] == "2"
    assert {hold["host"] for hold in shared_service.get("/v1/holds")["holds"]} == {"A", "007"}


def test_a_million_nodes_are_accepted(service):
    service.load(inventory("n[0-999999]", "0-999999"))
    service.do("online", "n[999998-999999]")
    service.do("drain", "n999998")
    snapshot = service.snapshot()
    assert (snapshot["include"], snapshot["up"]) == ("0-999999", "999999")


def test_an_inventory_that_was_read_before_a_change_is_refused(shared_service):
    def put(tag):
        return shared_service.http.put(
            "/v1/inventory", json=inventory("a,b", "0-1"), headers={"If-Match": tag}
        )

    shared_service.load(inventory("a", "0"))
    stale = shared_service.http.get("/v1/inventory").headers["ETag"]
    shared_service.do("properties", "a", add=["fast"])
    fresh = shared_service.http.get("/v1/inventory").headers["ETag"]
    shared_service.do("drain", "a")  # which is no part of the inventory
    assert "has changed" in refusal(put(stale), 412)
    assert shared_service.nodes().keys() == {"a"}
    assert put(f"{stale}, W/{fresh}").status_code == 200


def test_declaring_loses_no_change_that_comes_between(shared_service, monkeypatch):
    def overtaken(*arguments):
        if not shared_service.nodes():
            shared_service.load(inventory("a", "0"))
        return with_hosts(*arguments)

    monkeypatch.setattr("pilotage.cli.declaring.with_hosts", overtaken)
    monkeypatch.setenv("PILOTAGE_HOME", str(shared_service.home))
    declare("b", cores=2)
    assert {host: node["rank"] for host, node in shared_service.nodes().items()} == {"a": 0, "b": 1}
