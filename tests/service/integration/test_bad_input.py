"""Each bad request gets a short problem document that names the value, and changes nothing."""

import json

import pytest

from pilotage.protocol.limits import MAX_BODY_BYTES
from tests.rig.api import inventory, refusal

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def refused(api):
    def state():
        return api.snapshot(), api.nodes(), api.get("/v1/history", limit=1)

    def send(method, path, body=None, status=422):
        before = state()
        content = json.dumps(body) if isinstance(body, dict | list) else body
        detail = refusal(api.http.request(method, path, content=content, headers=JSON), status)
        assert state() == before
        assert len(detail) < 1000 and detail.isprintable()
        return detail

    return send


@pytest.mark.parametrize(
    ("targets", "status", "named"),
    [
        ("1,77", 404, "77"),
        ("1-1000000", 404, "6-1000000"),
        ("pilotage-test-1,nowhere", 404, "nowhere"),
        ("PILOTAGE-TEST-1", 404, "PILOTAGE-TEST-1"),
        ("", 422, "targets"),
        (" , ", 422, "targets"),
        ("3-1", 422, "3-1"),
        ("pilotage-test-[1-", 422, "pilotage-test-[1-"),
        ("4294967298", 422, "4294967298"),
        ("0-4000000000", 422, "0-4000000000"),
        ("n[0-4000000000]", 422, "n[0-4000000000]"),
        ("n\x00", 422, r"n\x00"),
        ("n\ud800", 422, "ud800"),
        (1, 422, "targets"),
    ],
    ids=ascii,
)
def test_bad_targets(refused, targets, status, named):
    assert named in refused("POST", "/v1/nodes/drain", {"targets": targets}, status)


@pytest.mark.parametrize(
    ("verb", "body", "named"),
    [
        ("drain", {"reason": "a\x00b"}, r"a\x00b"),
        ("drain", {"reason": "\x1b[2J"}, r"\x1b[2J"),
        ("drain", {"reason": "\udc00"}, "udc00"),
        ("drain", {"reason": "x" * 100_000}, "reason"),
        ("drain", {"holder": "a\x00"}, "holder"),
        ("drain", {"raeson": "typo"}, "raeson"),
        ("exclude", {"reason": "a\nb"}, r"a\nb"),
        ("online", {"busy": "perhaps"}, "busy"),
        ("properties", {"add": ["a|b"]}, "a|b"),
        ("properties", {"add": ["a\x00"]}, r"a\x00"),
        ("wait", {"timeout": -1}, "timeout"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_fields(refused, verb, body, named):
    assert named in refused("POST", f"/v1/nodes/{verb}", {"targets": "1", **body})


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (inventory("n[0-1]", "0-3"), "2 hosts, but R_lite has 4 ranks"),
        (inventory("n0", "4294967298"), "4294967298"),
        (inventory("n[0-4000000000]", "0-4000000000"), "0-4000000000"),
        (inventory("n0", "0", cores="0-4000000000"), "0-4000000000"),
        (inventory("n\x00", "0"), r"n\x00"),
        (inventory("n0", 0), "rank"),
        (inventory("n0", "0") | {"version": 2}, "version"),
        ({"version": 1}, "execution"),
    ],
    ids=range(8),
)
def test_bad_inventories(refused, document, named):
    assert named in refused("PUT", "/v1/inventory", document)


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff\xfe\xff", b"[" * 100_000], ids=range(5))
def test_bodies_that_are_not_json_objects(refused, body):
    assert refused("POST", "/v1/nodes/drain", body)
    assert refused("PUT", "/v1/inventory", body)


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body(refused, chunked):
    body = b'{"targets": "1"' + b" " * MAX_BODY_BYTES + b"}"
    assert refused("POST", "/v1/nodes/drain", iter([body]) if chunked else body, 413)


@pytest.mark.parametrize("path", ["nodes", "holds", "history"])
@pytest.mark.parametrize("query", ["limit=0", "limit=many", f"limit={2**64}", "targets=%00"])
def test_bad_queries(refused, path, query):
    assert refused("GET", f"/v1/{path}?{query}")


@pytest.mark.parametrize("path", ["nodes", "history"])
def test_a_page_past_64_bits(refused, path):
    assert "after" in refused("GET", f"/v1/{path}?after={2**64}")


def test_an_unknown_path_or_method(refused):
    assert refused("GET", "/v1/nothing", status=404)
    assert refused("DELETE", "/v1/inventory", status=405)
