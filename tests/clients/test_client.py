import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pilotage import AsyncClient, Client
from pilotage.protocol.access import read_access, write_access
from pilotage.protocol.problems import Invalid, NotFound, Unauthorized, Unavailable
from tests.rig.api import inventory
from tests.rig.ports import reserve_port


@pytest.fixture
def stranger():
    """Another server on this machine. It answers 503, and keeps the headers that it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(dict(self.headers))
            self.send_error(503)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_calls_and_refusals(shared_service, monkeypatch):
    monkeypatch.setattr("pilotage.sdk.nodes.MAX_PAGE", 2)
    with Client(home=shared_service.home) as client:
        client.set_inventory(inventory("n[1-5]", "0-4"))
        assert client.drain("n[1-5]", "fan", holder="ann")["changed"] == "0-4"
        assert client.undrain("n1")["held"] == "0"
        assert client.wait_drained("n[1-5]", timeout=0)["reached"]
        client.properties("n5", add="fast")
        assert [node["properties"] for node in client.nodes()] == [[], [], [], [], ["fast"]]
        assert [hold["host"] for hold in client.holds()["holds"]] == ["n1", "n2", "n3", "n4", "n5"]
        with pytest.raises(NotFound, match="stray"):
            client.exclude("n5,stray")
        with pytest.raises(Invalid):
            client.drain("n1", "not UTF-8: \udcff")


async def test_the_same_calls_can_be_awaited(shared_service):
    async with AsyncClient(shared_service.url, shared_service.token) as client:
        await client.set_inventory(inventory("n[1-2]", "0-1"))
        assert (await client.online("n2"))["changed"] == "1"
        assert [node["state"] for node in await client.nodes()] == ["offline", "up"]
        with pytest.raises(NotFound, match="stray"):
            await client.drain("stray")


def test_it_moves_past_dead_and_standby_urls_and_stays_there(shared_service, stranger):
    urls = f"http://127.0.0.1:{reserve_port()}, {stranger.url},{shared_service.url}/"
    with Client(urls, shared_service.token) as client:
        assert client.nodes() == client.nodes() == []
    assert len(stranger.seen) == 1


def test_a_stale_access_file_gives_nothing_to_whoever_took_the_port(shared_service, stranger, tmp_path):
    code = "from pilotage.protocol.process import this_process; print(this_process(), end='')"
    dead = subprocess.check_output([sys.executable, "-c", code], text=True)
    write_access(tmp_path, {"url": stranger.url, "token": "secret", "process": dead})
    for url in (None, stranger.url):
        with Client(url, home=tmp_path) as client:
            with pytest.raises(Unavailable, match="not running"):
                client.nodes()
            with pytest.raises(Unavailable, match="not running"):
                next(client.acquire(wait_for_service=False))
    assert stranger.seen == []


def test_a_client_checks_again_before_each_request_and_finds_the_new_port(make_service):
    first = make_service(db=None)
    with Client(home=first.home) as client:
        client.set_inventory(inventory("n1", "0"))
        first.kill()
        with pytest.raises(Unavailable, match="not running"):
            client.nodes()
        assert make_service(db=None, home=first.home).port != first.port
        assert [node["host"] for node in client.nodes()] == ["n1"]


def test_the_files_token_goes_to_no_other_url(shared_service, stranger, monkeypatch):
    monkeypatch.setenv("PILOTAGE_URL", stranger.url)
    with Client(home=shared_service.home) as client, pytest.raises(Unauthorized, match="PILOTAGE_TOKEN"):
        client.nodes()
    with Client(read_access(shared_service.home)["url"], home=shared_service.home) as client:
        assert client.nodes() == []
    assert stranger.seen == []


def test_loopback_is_never_reached_through_a_proxy(shared_service, stranger, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, stranger.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with Client(home=shared_service.home) as client:
        assert client.nodes() == []
    assert stranger.seen == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"url": "head:8460"}, "head:8460"), ({"token": "a\nb"}, "token"), ({"ca": __file__}, "certificate")],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(Invalid, match=cause):
        Client(**settings)


@pytest.mark.parametrize("content", ["{", "[]", json.dumps({"url": "http://127.0.0.1:1"})])
def test_a_broken_access_file_is_named(tmp_path, content):
    (tmp_path / "access.json").write_text(content)
    with pytest.raises(Invalid, match=r"access\.json"):
        Client(home=tmp_path).nodes()
