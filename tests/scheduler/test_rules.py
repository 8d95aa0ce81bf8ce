"""The scheduler alone: messages in, placements out."""

import random
import sys
from itertools import count

import pytest

from pilotage.scheduler.scheduler import MOST_PLACEMENTS
from tests.scheduler.feed import Feed


@pytest.fixture
def feed():
    return Feed()


@pytest.mark.parametrize("free", [4, 0])
def test_priority_comes_first_and_then_submission(feed, free):
    feed.node(0, free=free)
    early, late, urgent = feed.ready("0-1"), feed.ready("0-1"), feed.ready(priority=1)
    if not free:
        assert feed.placed() == []
        feed.free(0, 4)
    assert feed.placed() == [(urgent, 0), (early, 0), (early, 0), (late, 0)]
    assert feed.placed() == []


def test_the_units_of_a_workload_keep_their_order_across_groups(feed):
    feed.node(0)
    feed.ready("0,2", workload=1, memory=1)
    feed.ready("1,3", workload=1, memory=2)
    assert [placement["unit"] for placement in feed.scheduler.propose(0)] == [0, 1, 2, 3]


def test_the_tightest_node_is_chosen_and_gpu_nodes_last(feed):
    feed.node(0, cores=2, gpus=1)
    feed.node(1, cores=8)
    feed.node(2, cores=2, memory=500)
    feed.node(3, cores=2, memory=100)
    feed.node(4, cores=2, memory=10)
    feed.node(5, cores=2, up=False)
    feed.ready("0-99", cores=2, memory=50)
    assert [rank for _, rank in feed.placed()] == [3, 2, 1, 1, 1, 1, 0]


def test_a_unit_is_queued_only_when_no_node_has_room(feed):
    feed.node(0, free=0, queue=2)
    feed.node(1, free=1)
    feed.ready("0-9")
    placements = [(*placement["ranks"], placement.get("queue")) for placement in feed.scheduler.propose(0)]
    assert placements == [(1, None), (0, True), (0, True)]


@pytest.mark.parametrize("needs", [{"rerun": False}, {"cores": 3}, {"gpus": 1}, {"memory": 1001}])
def test_some_units_are_never_queued(feed, needs):
    feed.node(0, gpus=1, free=0, free_gpus=0, queue=100)
    feed.ready(**needs)
    assert feed.placed() == []


def test_a_retry_waits_for_another_node_unless_none_is_big_enough(feed):
    feed.node(0, cores=8)
    feed.node(1, free=0)
    narrow, wide = feed.ready(avoid=0), feed.ready(avoid=0, cores=5)
    assert feed.placed() == [(wide, 0)]
    feed.free(0, 8)
    assert feed.placed() == []
    feed.free(1, 1)
    assert feed.placed() == [(narrow, 1)]


@pytest.mark.parametrize("wide_is_first", [True, False])
def test_a_wide_unit_starts_despite_an_endless_flow_of_narrow_ones(feed, wide_is_first):
    feed.node(0, free=0)
    wide = 0 if wide_is_first else 2
    feed.ready("0-999999", workload=1)
    feed.ready(cores=4, workload=wide)
    free, started = 0, []
    for second in range(11):  # a narrow unit ends each second
        feed.free(0, free + 1)
        placed = [workload for workload, _ in feed.placed(second)]
        free += 1 - len(placed)
        started += placed
        if wide in placed:
            break
    assert started == [1] * 5 + [wide]
    feed.free(0, 4)
    assert feed.placed(11) == [(1, 0)] * 4


def test_a_reserved_node_takes_only_urgent_or_short_units(feed):
    feed.node(0, free=3, busy_until=100, queue=10)
    feed.ready(cores=4)
    feed.wait_out_patience()
    feed.ready()
    feed.ready(runtime=95)
    short, urgent = feed.ready(runtime=90), feed.ready(priority=1)
    assert feed.placed(7) == [(urgent, 0), (short, 0)]


def test_reservations_begin_with_the_nearest_node_and_grow_to_half(feed):
    for rank, free in enumerate([1, 3, 1, 2]):
        feed.node(rank, free=free)
    feed.ready(cores=4)
    for now in range(0, 60, 6):
        assert feed.placed(now) == []
    feed.ready("0-99")
    assert {rank for _, rank in feed.placed(60)} == {0, 2}


def test_a_reservation_ends_with_its_units(feed):
    feed.node(0, free=1)
    wide = feed.ready(cores=4)
    feed.wait_out_patience()
    narrow = feed.ready()
    assert feed.placed(6) == []
    feed.send(taken=[{"id": wide, "units": "0"}])
    assert feed.placed(6) == [(narrow, 0)]


def test_a_blocked_gpu_unit_keeps_gpus_and_idles_no_core(feed):
    feed.node(0, gpus=2, free=3, free_gpus=1)
    both = feed.ready(gpus=2, cores=2)
    feed.wait_out_patience()
    feed.ready(gpus=1)
    plain = feed.ready("0-99")
    assert feed.placed(6) == [(plain, 0)] * 3
    feed.free(0, 1, gpus=2)
    assert feed.placed(7) == []
    feed.free(0, 2, gpus=2)
    assert feed.placed(8) == [(both, 0)]


def test_a_unit_that_fits_no_node_reserves_none_and_runs_when_one_comes(feed):
    feed.node(0)
    huge = feed.ready(cores=64, priority=9)
    feed.wait_out_patience()
    small = feed.ready()
    assert feed.placed(6) == [(small, 0)]
    feed.node(1, cores=64)
    assert feed.placed(6) == [(huge, 1)]


def test_a_snapshot_replaces_everything(feed):
    feed.node(0, free=1)
    feed.ready(cores=4)
    feed.wait_out_patience()
    feed.send("snapshot", nodes=[], free=[], ready=[])
    fresh = feed.ready("0-1")
    assert feed.placed(6) == []
    feed.node(0)
    assert feed.placed(6) == [(fresh, 0)] * 2


def test_a_pass_is_bounded_and_the_next_goes_on(feed):
    feed.node(0, cores=MOST_PLACEMENTS + 5)
    feed.ready("0-999999")
    assert [len(feed.one_pass()) for _ in range(3)] == [MOST_PLACEMENTS, 5, 0]


@pytest.mark.parametrize("seed", range(10))
def test_it_agrees_with_a_scheduler_that_looks_at_everything(feed, seed):
    rng, waiting, free = random.Random(seed), {}, {}
    for rank in range(5):
        feed.node(rank, cores=8, gpus=2, free=0)
    for _ in range(40):
        for _ in range(rng.choice([0, 1, 100])):
            needs = {"cores": rng.randint(1, 9), "gpus": rng.randint(0, 2), "memory": rng.randint(0, 1100)}
            priority = rng.randint(0, 50)
            waiting[-priority, feed.ready(priority=priority, **needs)] = needs
        for rank in rng.sample(range(5), 2):
            free[rank] = {
                "gpus": rng.randint(0, 2),
                "cores": rng.randint(0, 8),
                "memory": rng.randint(0, 999),
            }
            feed.free(rank, **free[rank])
        expected = []
        for turn, needs in sorted(waiting.items()):
            if roomy := [rank for rank in free if all(needs[key] <= free[rank][key] for key in needs)]:
                best = min(roomy, key=lambda rank: (*free[rank].values(), rank))
                free[best] = {key: left - needs[key] for key, left in free[best].items()}
                expected.append((turn[1], best))
                del waiting[turn]
        assert feed.placed() == expected


@pytest.mark.parametrize("varied", ["priority", "memory", "cores"])
def test_a_small_change_costs_little_however_much_waits(feed, varied):
    for rank in range(500):
        feed.node(rank, memory=10**6, free=0)
    for n in range(10_000):
        feed.ready(**{"cores": 2, "memory": 2000, varied: 2000 + n})
    last = feed.ready("0-9")
    assert feed.placed() == []

    def calls_to_place_one():
        calls = count()
        sys.setprofile(lambda *_: next(calls))
        try:
            feed.free(7, 2 if varied == "memory" else 1)
            placed = feed.placed()
        finally:
            sys.setprofile(None)
        assert set(placed) == {(last, 7)}
        return next(calls)

    calls_to_place_one()  # sums up the blocks of the line
    assert calls_to_place_one() < 10_000
