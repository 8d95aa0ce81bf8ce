"""`pilotage serve`: its options, its files and its refusals."""

import json
import socket
import stat

import pytest

from tests.rig.api import inventory


def test_access_json_is_private_and_names_the_port_that_was_picked(make_service):
    service = make_service(db=None, args=["--listen", "127.0.0.1:0"])
    path = service.home / "access.json"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert json.loads(path.read_text())["url"].startswith("http://127.0.0.1:")
    assert [token["name"] for token in service.get("/v1/tokens")["tokens"]] == ["admin"]


def test_tokens_are_neither_stored_nor_logged(make_service):
    service = make_service(db=None, env={"PILOTAGE_ADMIN_TOKEN": "a-token-chosen-by-the-admin"})
    assert service.token == "a-token-chosen-by-the-admin"
    viewer = service.as_role("viewer", "the-dashboard")
    service.stop()
    files = [path for path in service.home.rglob("*") if path.is_file() and path.name != "access.json"]
    written = b"".join(path.read_bytes() for path in files) + service.log.encode()
    assert b"the-dashboard" in written
    assert service.token.encode() not in written and viewer.token.encode() not in written


def test_a_stale_access_file_does_not_hand_over_the_token(make_service):
    service = make_service(db=None)
    service.kill()
    with socket.create_server(("127.0.0.1", service.port)) as next_owner:
        assert service.cli("nodes").returncode == 1
        next_owner.setblocking(False)
        with pytest.raises(BlockingIOError):
            next_owner.accept()


def test_the_inventory_option_only_seeds_an_empty_store(make_service, tmp_path):
    path = tmp_path / "R.json"
    path.write_text(json.dumps(inventory("n[0-1]", "0-1"), indent=1), encoding="utf-8-sig", newline="\r\n")
    service = make_service(args=["--inventory", path])
    assert list(service.nodes()) == ["n0", "n1"]
    service.load(inventory("other", "0"))
    service.stop()
    assert list(service.start().nodes()) == ["other"]


def test_a_bad_inventory_file_stops_the_start(make_service, tmp_path):
    path = tmp_path / "R.json"
    path.write_text(json.dumps(inventory("n[0-1]", "0-3")))
    result = make_service(db=None, start=False).cli("serve", "--listen", "127.0.0.1:0", "--inventory", path)
    assert result.returncode == 2
    assert "4 ranks" in result.stderr and "Traceback" not in result.stderr


def test_a_port_that_is_taken_is_named(make_service):
    service = make_service(db=None, start=False)
    with socket.create_server(("127.0.0.1", service.port)):
        result = service.cli("serve", "--listen", f"127.0.0.1:{service.port}")
    assert result.returncode != 0
    assert str(service.port) in result.stderr and "Traceback" not in result.stderr
