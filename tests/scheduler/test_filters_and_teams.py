"""The scheduler alone, on the nodes of pilots."""

import random

import pytest

from tests.scheduler.feed import Feed


@pytest.fixture
def feed():
    return Feed()


def test_a_unit_goes_only_to_its_pilots_and_waits_for_them(feed):
    feed.node(0)
    feed.node(1, pilot=1, free=0, queue=0)
    feed.ready(pilots=[])
    first, second = feed.ready(pilots=[1]), feed.ready(pilots=[2, 3])
    assert feed.placed() == []
    feed.node(2, pilot=2)
    assert feed.placed() == [(second, 2)]
    feed.free(1, 0, queue=4)
    assert feed.placed() == [(first, 1)]


def test_a_unit_goes_only_where_all_its_values_are(feed):
    feed.node(0, pilot=1, values=["gmx"])
    both = feed.ready(values=["gmx", "mpi"])
    assert feed.placed() == []
    feed.node(1, pilot=2, values=["mpi", "gmx", "cc"])
    assert feed.placed() == [(both, 1)]


def test_a_unit_must_end_before_its_node_closes(feed):
    feed.node(0, pilot=1, closes=30, free=0, queue=0)
    long, short, unknown = feed.ready(runtime=60), feed.ready(runtime=5), feed.ready()
    assert feed.placed(0) == []
    feed.free(0, 4)
    assert feed.placed(25) == [(unknown, 0)]
    late = feed.ready()
    assert feed.placed(30) == []
    feed.node(1, pilot=2, closes=100)
    assert feed.placed(30) == [(long, 1), (short, 1), (late, 1)]


def test_a_retry_does_not_wait_for_a_node_that_it_may_not_use(feed):
    feed.node(0, pilot=1)
    feed.node(1, pilot=2)
    retry = feed.ready(avoid=0, pilots=[1])
    assert feed.placed() == [(retry, 0)]


@pytest.mark.parametrize("pilot", [None, 1])
def test_a_team_is_within_one_pilot_and_is_never_queued(feed, pilot):
    feed.node(0, pilot=pilot)
    feed.node(1, pilot=2)
    feed.node(2, pilot=pilot, free=0, queue=10)
    team = feed.ready(nodes=2)
    assert feed.placed() == []
    feed.free(2, 1, queue=10)
    assert feed.placed() == [(team, 2, 0)]


def test_nothing_is_queued_on_the_other_nodes_of_a_team(feed):
    for rank in (0, 1):
        feed.node(rank, queue=2)
    team, narrow = feed.ready(nodes=2, cores=4), feed.ready("0-9")
    assert feed.placed() == [(team, 0, 1), (narrow, 0), (narrow, 0)]


@pytest.mark.parametrize("seconds", [1, 13])
def test_teams_that_need_every_node_and_narrow_units_all_get_their_turn(feed, seconds):
    """Narrow units that end in 13 s reserve nodes too."""
    for rank in range(3):
        feed.node(rank, pilot=1, free=0)
    narrow = feed.ready("0-999999")
    teams = [feed.ready("0-99", nodes=3, cores=cores) for cores in (4, 3)]
    cores = {narrow: 1, teams[0]: 4, teams[1]: 3}
    running = [(n * seconds % 17, n % 3, 1) for n in range(12)]  # end, rank, cores
    started = []
    for now in range(200):
        running = [each for each in running if each[0] > now]
        for rank in range(3):
            feed.free(rank, 4 - sum(used for _, where, used in running if where == rank))
        for workload, *ranks in feed.placed(now):
            running += [(now + seconds, rank, cores[workload]) for rank in ranks]
            started += [workload] * (now > 100)
    assert set(started) == set(cores)


@pytest.mark.parametrize("needs", [{"pilots": [2]}, {"nodes": 2}, {"runtime": 100}, {"values": ["gmx"]}])
def test_a_unit_reserves_no_node_that_it_could_never_use(feed, needs):
    feed.node(0, pilot=1, closes=50, free=3)
    feed.node(1, pilot=2, free=0, values=["gmx"])
    feed.ready(cores=4, **needs)
    feed.wait_out_patience()
    narrow = feed.ready()
    assert feed.placed(7) == [(narrow, 0)]


def test_a_reservation_ends_when_its_node_has_too_little_time_left(feed):
    feed.node(0, pilot=1, closes=100, free=3)
    feed.ready(cores=4, runtime=80)
    feed.wait_out_patience()
    narrow = feed.ready()
    assert feed.placed(19) == []
    assert feed.placed(25) == [(narrow, 0)]


@pytest.mark.parametrize("seed", range(10))
def test_it_places_only_what_is_allowed_and_leaves_nothing_that_is(feed, seed):
    rng, waiting = random.Random(seed), {}
    traits = {None: (None, []), 1: (2, ["a"]), 2: (4, ["a", "b"]), 3: (900, ["b"])}
    nodes = {rank: rng.choice(list(traits)) for rank in range(12)}
    free = dict.fromkeys(nodes, 0)
    for rank, pilot in nodes.items():
        feed.node(rank, free=0, pilot=pilot, closes=traits[pilot][0], values=traits[pilot][1])

    def fits(unit, rank, now):
        closes, values = traits[nodes[rank]]
        return (
            unit["cores"] <= free[rank]
            and (unit["pilots"] is None or nodes[rank] in unit["pilots"])
            and set(unit["values"]) <= set(values)
            and (closes is None or now + (unit["runtime"] or 0) < closes)
        )

    choices = {
        "cores": [1, 2, 4],
        "nodes": [1, 1, 2, 3],
        "priority": [0, 1],
        "pilots": [None, None, [], [1], [2, 3]],
        "values": [[], [], ["a"], ["a", "b"]],
        "runtime": [None, 1, 3],
    }
    for now in (step / 8 for step in range(39)):  # too short for a reservation
        for _ in range(rng.choice([0, 1, 30])):
            unit = {key: rng.choice(values) for key, values in choices.items()}
            waiting[feed.ready(**unit)] = unit
        for rank in rng.sample(list(nodes), 4):
            free[rank] = rng.randint(0, 4)
            feed.free(rank, free[rank])
        for workload, *ranks in feed.placed(now):
            unit = waiting.pop(workload)
            assert len(set(ranks)) == unit["nodes"]
            assert len({nodes[rank] for rank in ranks}) == 1
            for rank in ranks:
                assert fits(unit, rank, now)
                free[rank] -= unit["cores"]
        for unit in waiting.values():
            roomy = [nodes[rank] for rank in nodes if fits(unit, rank, now)]
            assert all(roomy.count(pilot) < unit["nodes"] for pilot in traits)
