"""Subscribers that reconnect, come back late or stop reading."""

import random

import psutil

from tests.rig.api import inventory
from tests.rig.fold import Fold
from tests.rig.stream import content

VERBS = ["drain", "undrain", "undrain", "exclude", "include", "include", "online", "online", "offline"]


def change_something(service, hosts, chance):
    """One random request. The host `never` is never reported online."""
    targets = ",".join(chance.sample(sorted(hosts - {"never"}), 2))
    if (roll := chance.random()) < 0.1:
        ranks = sorted(chance.sample(range(1, 9), 5))
        names = [f"n{rank}" for rank in ranks][:: chance.choice([1, 1, -1])]
        return service.load(inventory(",".join(["never", *names]), ",".join(map(str, [0, *ranks]))))
    if roll < 0.25:
        return service.do("properties", targets, **{chance.choice(["add", "remove"]): [chance.choice("ab")]})
    return service.do(chance.choice(VERBS), targets)


def test_promise_4_the_fold_equals_the_state_at_every_seq(shared_service):
    service, chance = shared_service, random.Random(4)
    service.load(inventory("never,n[1-5]", "0-5"))
    fold = Fold.of(service.snapshot())
    states = {fold.seq: Fold.of(service.snapshot())}

    def change():
        seq = change_something(service, set(states[max(states)].hosts.values()), chance)["seq"]
        state = Fold.of(service.snapshot())
        assert states.setdefault(seq, state) == state and state.seq == seq
        assert state.sets["up"] == {n["rank"] for n in service.nodes().values() if n["state"] == "up"}

    for _ in range(25):
        for _ in range(chance.randrange(4)):
            change()
        with service.stream(after=fold.cursor, sse=chance.random() < 0.5) as stream:
            for _ in range(chance.randrange(6)):
                change()
            while fold.seq < max(states):
                fold.apply(stream.next_change())
                assert fold == states[fold.seq]
                assert 0 in fold.sets["down"]
    assert len(states) > 40


def test_promise_5_a_cursor_older_than_the_window_gets_one_snapshot(make_service):
    service = make_service(env={"PILOTAGE_EVENT_WINDOW": "10"})
    service.load(inventory("n[0-99]", "0-99"))
    service.do("online", "0-99")
    cursors = []
    for rank in range(60):
        cursors.append(service.snapshot()["cursor"])
        seq = service.do("drain", str(rank))["seq"]
    service.kill()
    service.start()
    with service.stream(after=cursors[-10]) as stream:
        assert [content(delta) for delta in stream.through(seq)] == [{"down": str(n)} for n in range(50, 60)]
    with service.stream(after=cursors[0]) as stream:
        snapshot = stream.next()
        assert snapshot == service.snapshot()
        service.do("drain", "99")
        assert content(stream.next_change()) == {"down": "99"}
    with service.stream(after=snapshot["cursor"]) as stream:
        assert content(stream.next()) == {"down": "99"}


def test_a_subscriber_that_stops_reading_is_reset_and_costs_nothing(make_service):
    service = make_service(env={"PILOTAGE_EVENT_WINDOW": "10"})
    service.load(inventory("n0", "0"))
    names = [f"{n:0250}" for n in range(200)]  # 50 kB a delta, to outgrow the sockets' buffers
    process = psutil.Process(service.process.pid)

    def write(pairs):
        for key in ("add", "remove") * pairs:
            seq = service.do("properties", "0", **{key: names})["seq"]
            assert [(delta["type"], delta["seq"]) for delta in reader.through(seq)] == [("delta", seq)]
        return seq

    with service.stream() as reader:
        reader.next()
        write(20)
        before = process.memory_info().rss
        stalled = [service.stream() for _ in range(8)]
        seq = write(150)
        assert process.memory_info().rss - before < 60e6  # half of what the eight have not read
    for stream in stalled:
        with stream:
            messages = stream.through(seq)
        assert "snapshot" in [message["type"] for message in messages[1:]]
        assert Fold.of(*messages) == Fold.of(service.snapshot())
