"""`resource.acquire`, as far as it can be tested without stopping the service."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig.api import EMPTY_INVENTORY, inventory
from tests.rig.fold import Fold, ids
from tests.rig.stream import content


def test_promise_1_deltas_are_ordered_unique_and_gapless(api):
    def flap(rank):
        return [api.do(verb, rank)["seq"] for verb in ("drain", "undrain") * 10]

    with api.stream() as one, api.stream(sse=True) as other, ThreadPoolExecutor(5) as writers:
        start = one.next()["seq"]
        other.next()
        acknowledged = sorted(seq for seqs in writers.map(flap, "12345") for seq in seqs)
        deltas = one.through(start + 100)
        assert [delta["seq"] for delta in deltas] == acknowledged == list(range(start + 1, start + 101))
        assert other.through(start + 100) == deltas


def test_promise_1_what_leaves_the_snapshot_as_it_was_sends_nothing(api):
    seq = api.do("drain", "1")["seq"]
    with api.stream() as stream:
        stream.next()
        assert api.do("drain", "1", holder="another") == {"seq": seq, "changed": "1"}
        assert api.do("offline", "1") == {"seq": seq, "changed": "1"}
        api.do("drain", "2")
        delta = stream.next_change()
    assert (delta["seq"], content(delta)) == (seq + 1, {"down": "2"})


def test_promise_2_one_request_is_one_message(api):
    changes = [
        ("exclude", "1-2,5", {}, {"exclude": "1-2,5", "down": "1-2,5"}),
        ("drain", "2-3", {}, {"down": "3"}),
        ("include", "1-5", {}, {"include": "1-2,5", "up": "1,5"}),
        ("properties", "1-2", {"add": ["a", "b"]}, {"property-add": {"a": "1-2", "b": "1-2"}}),
        (
            "properties",
            "2-3",
            {"add": ["a"], "remove": ["b"]},
            {"property-add": {"a": "3"}, "property-remove": {"b": "2"}},
        ),
    ]
    with api.stream() as stream:
        stream.next()
        for verb, targets, body, expected in changes:
            seq = api.do(verb, targets, **body)["seq"]
            assert [content(delta) for delta in stream.through(seq)] == [expected]


def test_an_inventory_grows_and_shrinks_in_one_delta(api):
    api.do("drain", "1")
    with api.stream() as stream:
        snapshot = stream.next()
        [delta] = stream.through(api.load(inventory("pilotage-test-[3-7]", "3-7"))["seq"])
    assert (delta["include"], delta["down"], delta["shrink"]) == ("6-7", "1-2,6-7", "1-2")
    assert delta["grow"]["execution"]["nodelist"] == ["pilotage-test-[6-7]"]
    assert Fold.of(snapshot, delta) == Fold.of(api.snapshot())


@pytest.mark.parametrize(
    "document",
    [inventory("pilotage-test-[1-5]", "0-4"), inventory("pilotage-test-[1-5]", "1-5", cores="0-7")],
    ids=["renumbered", "resized"],
)
def test_an_inventory_that_alters_a_node_is_sent_as_a_snapshot(api, document):
    with api.stream() as stream:
        stream.next()
        assert stream.through(api.load(document)["seq"]) == [api.snapshot()]


def test_an_empty_snapshot_has_every_key(api):
    api.load(EMPTY_INVENTORY)
    snapshot = content(api.snapshot())
    assert snapshot.pop("resources")["execution"]["R_lite"] == []
    assert snapshot.items() >= {"include": "", "exclude": "", "up": "", "down": ""}.items()


def test_events_carry_the_type_and_the_cursor(api):
    with api.stream(sse=True) as stream:
        assert stream.response.headers["content-type"].startswith("text/event-stream")
        assert stream.response.headers["x-accel-buffering"] == "no"
        snapshot = stream.next()
        assert (stream.fields["event"], stream.fields["id"]) == ("snapshot", snapshot["cursor"])
        api.do("drain", "1")
        delta = stream.next_change()
        assert (stream.fields["event"], stream.fields["id"]) == ("delta", delta["cursor"])
    with api.stream() as stream:
        assert stream.response.headers["content-type"].startswith("application/x-ndjson")


def test_last_event_id_outranks_the_after_that_a_browser_repeats(api):
    old = api.snapshot()["cursor"]
    api.do("drain", "1")
    newer = api.snapshot()["cursor"]
    api.do("drain", "2")
    with api.stream(after=old, sse=True, headers={"Last-Event-ID": newer}) as stream:
        assert content(stream.next()) == {"down": "2"}


@pytest.mark.parametrize("cursor", ["", "nonsense", "1", "-1", "9" * 5000, "\x00", "a.b:c-1"], ids=range(7))
def test_an_unknown_cursor_gets_a_snapshot(api, cursor):
    with api.stream(after=cursor) as stream:
        assert ids(stream.next()["up"]) == {1, 2, 3, 4, 5}


def test_promise_6_bookmarks_come_on_a_resume_and_in_silence(api):
    snapshot = api.snapshot()
    bookmark = {"type": "bookmark", "seq": snapshot["seq"], "cursor": snapshot["cursor"]}
    with api.stream(after=snapshot["cursor"]) as stream:
        api.do("drain", "1")  # a bookmark that waited for silence would come after this delta
        assert stream.next() == bookmark
        delta = stream.next_change()
        assert stream.next() == bookmark | {"seq": delta["seq"], "cursor": delta["cursor"]}
