"""An outside scheduler proposes, and the service decides."""

from tests.rig.api import ok, refusal
from tests.rig.scripted import place, queue_of
from tests.rig.workloads import submit, unit


def test_a_queue_has_its_own_units_and_the_room_that_anyone_took(cluster, gate):
    submit(cluster, unit("not-mine"), scheduler="other")
    mine = submit(
        cluster, unit("u", array="1-3", cores=2, priority=7), unit("v", after=["u"]), scheduler="mine"
    )
    assert "'mine' is not connected" in mine.unit("u.1")["reason"]
    with queue_of(cluster, "mine") as queue:
        snapshot = next(queue)
        assert (snapshot["type"], snapshot["follows"]) == ("snapshot", cluster.snapshot()["seq"])
        ads = {ad["host"]: ad for ad in snapshot["nodes"]}
        assert {host: (ad["cores"], ad["memory"], ad["up"]) for host, ad in ads.items()} == dict.fromkeys(
            "ab", (4, 1024, True)
        )
        (group,) = snapshot["ready"]
        assert (group["workload"], group["units"], group["attempt"]) == (mine.id, "0-2", 1)
        assert (group["needs"]["cores"], group["needs"]["priority"]) == (2, 7)

        seq = snapshot["seq"]

        def read_until(is_wanted):
            nonlocal seq
            for message in queue:
                assert message["seq"] == (seq := seq + (message["type"] == "delta"))
                if is_wanted(message):
                    return message
            raise AssertionError("the queue ended")

        drained = cluster.do("drain", "b")["seq"]
        message = read_until(lambda message: "nodes" in message)
        assert (message["follows"], message["nodes"]) == (drained, [ads["b"] | {"up": False}])
        submit(cluster, unit("built-in", gate.command, cores=3))
        read_until(lambda message: any(free["cores"] == 1 for free in message.get("free", ())))


def test_each_placement_gets_a_verdict_and_is_safe_to_repeat(cluster, gate):
    a, b = (cluster.nodes()[host]["rank"] for host in "ab")
    units = [unit("u", gate.command, array="1-2", cores=3), unit("wide", cores=5), unit("late", after=["u"])]
    workload = submit(cluster, *units, scheduler="by-hand")
    cluster.do("drain", "b")
    cases = [
        ({}, None),
        ({}, None),
        ({"attempt": 2}, "u.1"),
        ({"unit": "u.2"}, "no room"),
        ({"unit": "u.2", "ranks": [b]}, "down"),
        ({"unit": "u.2", "ranks": "4000"}, "4000"),
        ({"unit": "u.2", "ranks": ""}, "needs 1 rank"),
        ({"unit": "u.2", "ranks": "a"}, "ranks"),
        ({"unit": "wide"}, "too small"),
        ({"unit": "late"}, "waiting"),
        ({"unit": "nobody"}, "nobody"),
        ({"workload": 987654}, "987654"),
    ]
    good = {"workload": workload.id, "unit": "u.1", "attempt": 1, "ranks": str(a)}
    verdicts = ok(cluster.http.post("/v1/placements", json=[good | change for change, _ in cases]))
    for (change, cause), verdict in zip(cases, verdicts["placements"], strict=True):
        assert verdict["accepted"] == (cause is None), change
        assert cause is None or cause in verdict["reason"]
    gate.open()
    assert workload.wait("u.1")["ok"]
    assert place(cluster, workload, "u.1", a)["accepted"]
    assert workload.each("attempts") == {"u.1": 1, "u.2": 0, "wide": 0, "late": 0}
    assert "attempt" in refusal(cluster.http.post("/v1/placements", json=[good | {"attempt": "x"}]), 422)


def test_a_drained_node_is_wholly_free_after_a_restart_of_its_scheduler(cluster, gate):
    """Scenario 7."""
    cluster.do("drain", "b")
    scheduler = cluster.start_scheduler("restarted")
    busy = submit(cluster, unit("u", gate.command, cores=3), scheduler="restarted")
    busy.wait(state="running")
    cluster.do("drain", "a")
    scheduler.kill()
    probe = submit(cluster, unit("u", cores=4), scheduler="restarted")
    cluster.do("undrain", "b")
    scheduler = cluster.start_scheduler("restarted")
    assert probe.wait()["ok"]  # so the new scheduler has seen `a` busy
    cluster.do("drain", "b")
    gate.open()
    assert busy.wait()["ok"]
    whole = submit(cluster, unit("u", cores=4, memory="1G"), scheduler="restarted")
    cluster.do("undrain", "a")
    assert whole.wait()["ok"]
    assert whole.unit("u")["host"] == "a"
    scheduler.kill()
