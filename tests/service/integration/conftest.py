"""These tests need only a URL. They take the service that PILOTAGE_URL names, or else start one."""

from pathlib import Path

import pytest

from tests.rig.api import Api, inventory
from tests.rig.wait import until

MARK = "pilotage-test-"  # starts the name of every host and token that these tests make


@pytest.fixture(scope="session")
def scratch_service(request, outer_settings):
    if not (url := outer_settings.get("PILOTAGE_URL")):
        return request.getfixturevalue("session_service")
    if getattr(request.config, "workerinput", {}).get("workercount", 1) > 1:
        pytest.fail("tests of the service at PILOTAGE_URL cannot run in parallel", pytrace=False)
    ca = outer_settings.get("PILOTAGE_CA")
    api = Api(url.split(",")[0], outer_settings["PILOTAGE_TOKEN"], ca and Path(ca).read_text())
    until(api.is_ready, f"{api.url}/readyz")
    if host := next((host for host in known_hosts(api) if not host.startswith(MARK)), None):
        pytest.fail(f"{api.url} holds real data (the host {host}), which tests would erase", pytrace=False)
    return api


def known_hosts(api):
    for path, keys in (("/v1/nodes", ["nodes"]), ("/v1/holds", ["holds", "exclusions"])):
        for page in api.pages(path):
            yield from (row["host"] for key in keys for row in page[key])


def clean(api):
    api.clear()
    for token in api.get("/v1/tokens")["tokens"]:
        if token["name"].startswith(MARK):
            api.http.delete(f"/v1/tokens/{token['name']}").raise_for_status()


@pytest.fixture
def api(scratch_service):
    """A service whose ranks 1-5 are up. They are the hosts `pilotage-test-[1-5]`."""
    clean(scratch_service)
    scratch_service.load(inventory(f"{MARK}[1-5]", "1-5"))
    scratch_service.do("online", "1-5")
    yield scratch_service
    clean(scratch_service)
