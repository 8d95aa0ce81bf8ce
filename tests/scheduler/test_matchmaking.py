"""Requirements and ranks in the scheduler alone, beside a model that sorts everything."""

import random
import sys
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pilotage.classad import Meter, compiled
from pilotage.scheduler import ads, matchmaker
from tests.scheduler.feed import Feed

REQUIREMENTS = ["Rack != 1", "Rack == MY.Near", "Cpus >= 3", "Cpus == 2", "Fast", "CachedBytes > 0", "Roomy"]
RANKS = ["Rack", "-Memory", "Cpus", "Rack =?= Near", 'Machine == "n2"', "CachedBytes", "Missing", "Roomy"]
SERVICE_RANKS = [
    *RANKS,
    "0",
    "TARGET.Near * Rack",
    "CachedBytes * 1.0 / InputBytes",
    "Memory - RequestMemory",
]
NODE_REQUIREMENTS = ['TARGET.Owner == "ada"', "RequestCpus < Cpus", "false", "isInteger(Near)"]
SLOW = "Cpus > 0 && size(split(Text)) < 0"  # about 5,000 steps, with TEXT
TEXT = "ab " * 4000


@pytest.fixture
def feed():
    return Feed()


class Model:
    """Takes the first unit that can be placed, and scores every node for it."""

    def __init__(self, ranks):
        self.ranks, self.nodes, self.waiting = ranks, {}, {}

    def keys(self, unit):
        """Of each node that it may go to. The least is the best."""
        mine = ads.unit_ad(unit["cores"], 0, unit["memory"], unit["owner"], unit["input_bytes"], unit)
        is_checked = "CachedBytes" in unit.get("requirements", "")
        for rank, node in self.nodes.items():
            about = {"host": f"n{rank}", "site": None, "cores": 6, "gpus": 0, "memory": 1000}
            ad = ads.node_ad(about | node["ad"])
            ads.refresh(ad, node["cores"], 0, node["memory"], None, 0)
            held = node["cache"] if is_checked else node["cache"] | node["expected"]
            ad["cachedbytes"] = ads.cached_bytes(unit["files"], held)
            fits = unit["cores"] <= node["cores"] + node["queue"] and unit["memory"] <= node["memory"]
            if fits and ads.matches(mine, ad, Meter()):
                scores = ads.scores(mine, ad, *map(compiled, self.ranks.values()), Meter())
                queued = unit["cores"] > node["cores"]
                fullness = -node["cores"] / node["queue"] if queued else 0
                fit = fullness, node["cores"], node["queue"], node["memory"]
                yield rank, (queued, [-score for score in scores], fit)

    def check(self, placed):
        for id, rank in [*placed, (None, None)]:
            options = ((turn, dict(self.keys(unit))) for turn, unit in sorted(self.waiting.items()))
            turn, keys = next((option for option in options if option[1]), ((0, None), {}))
            assert id == turn[1]
            if keys:
                assert keys[rank] == min(keys.values())
                unit, node = self.waiting[turn], self.nodes[rank]
                node["cores"] -= unit["cores"]
                node["memory"] -= unit["memory"]
                node["expected"] |= set(unit["files"])
                unit["left"] -= 1
                if not unit["left"]:
                    del self.waiting[turn]


def random_unit(rng):
    files = {file: 10 * ord(file) for file in rng.sample("abcde", rng.randint(0, 2))}
    unit = {"cores": rng.randint(1, 3), "memory": rng.choice([0, 100, 110, 600]), "files": files}
    unit |= {"input_bytes": sum(files.values()), "owner": rng.choice(["ada", "bob"])}
    unit["attributes"] = {"Near": rng.choice([0, 1, 1.0, True, 2])}
    for key, texts in (("requirements", REQUIREMENTS), ("rank", RANKS)):
        if rng.random() < 0.5:
            unit[key] = rng.choice(texts)
    return unit


def change_a_node(rng, feed, model):
    rank = rng.randrange(7)
    node = model.nodes.setdefault(rank, {"cache": set(), "expected": set()})
    if "ad" not in node or rng.random() < 0.1:
        attributes = {"Rack": rng.choice(["0", "1", "1.0", "2"]), "Roomy": "Memory > 500"}
        if rng.random() < 0.1:
            attributes["Requirements"] = rng.choice(NODE_REQUIREMENTS)
        node["ad"] = {"attributes": attributes, "properties": rng.choice([[], ["fast"]])}
        feed.node(rank, cores=6, **node["ad"])
    free = {"cores": rng.randint(0, 6), "memory": rng.choice([105, 1000]), "queue": rng.choice([0, 0, 3])}
    node |= free
    feed.free(rank, **free)
    if rng.random() < 0.5:
        gained, lost = rng.sample("abcde", 2)
        node["cache"] = (node["cache"] | {gained}) - {lost}
        node["expected"].discard(lost)
        feed.send(cached=[{"rank": rank, "add": [gained], "remove": [lost]}])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([1, 32]), st.sampled_from([300, 100_000]))
def test_it_agrees_with_a_model_that_sorts_everything(seed, few_holders, pass_steps):
    rng, feed, model = random.Random(seed), Feed(), Model(ads.DEFAULT_RANKS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matchmaker, "_FEW_HOLDERS", few_holders)
        patch.setattr("pilotage.scheduler.budget.PASS_STEPS", pass_steps)
        for _ in range(12):
            if rng.random() < 0.2:
                model.ranks = {name: rng.choice(SERVICE_RANKS) for name in ads.DEFAULT_RANKS}
                feed.send(ranks=model.ranks)
            for _ in range(rng.randint(0, 4)):
                change_a_node(rng, feed, model)
            for _ in range(rng.randint(0, 3)):
                unit, priority, left = random_unit(rng), rng.randint(0, 2), rng.randint(1, 3)
                id = feed.ready(f"0-{left - 1}" if left > 1 else "0", priority=priority, **unit)
                model.waiting[-priority, id] = unit | {"left": left}
            model.check(feed.placed())


def test_each_rank_only_breaks_ties_in_the_one_before():
    feed = Feed({"pre_job_rank": "Pre"})
    feed.send(ranks={"pre_job_rank": "-Pre", "post_job_rank": "Post"})
    for rank, scores in enumerate([(100, 1, 10), (100, 2, 20), (100, 2, 30), (0, 1, 40), (200, 1, 50)], 1):
        feed.node(rank, cores=1, attributes=dict(zip(["Pre", "Own", "Post"], map(str, scores), strict=True)))
    feed.node(6, cores=1)  # undefined comes last, but still matches
    feed.ready("0-9", rank="Own")
    assert [rank for _, rank in feed.placed()] == [5, 3, 2, 1, 4, 6]


def test_a_team_is_made_of_matching_nodes_the_best_first(feed):
    for rank in range(6):
        feed.node(rank, pilot=1 + rank % 2, attributes={"N": str(rank)})
    team = feed.ready(nodes=2, requirements="N != 3", rank="N")
    assert feed.placed() == [(team, 4, 2)]


def test_a_wide_unit_reserves_only_a_node_that_would_match_when_empty(feed):
    feed.node(0, free=3)
    feed.node(1, free=1, properties=["fast"])
    wide = feed.ready(cores=2, requirements="Fast && Cpus == 4")
    feed.wait_out_patience()
    narrow = feed.ready("0-9")
    assert feed.placed(6) == [(narrow, 0)] * 3
    feed.free(1, 4)
    assert feed.placed(7) == [(wide, 1), (narrow, 1), (narrow, 1)]


def test_a_retry_stays_on_the_only_node_that_matches(feed):
    feed.node(0, properties=["fast"])
    feed.node(1)
    retry = feed.ready(avoid=0, requirements="Fast")
    assert feed.placed() == [(retry, 0)]


def test_time_left_runs_down_with_no_message(feed):
    feed.node(0, pilot=1, closes=100)
    late = feed.ready(requirements="TimeLeft < 50")
    assert feed.placed(10) == []
    assert feed.placed(60) == [(late, 0)]


def test_placed_inputs_count_as_cached_for_a_while(feed):
    feed.node(0, cores=8)
    feed.ready(files={"a": 5})
    feed.placed()
    feed.node(1, cores=2)
    soon = feed.ready(files={"a": 5})
    assert feed.placed(1) == [(soon, 0)]
    late = feed.ready(files={"a": 5})
    assert feed.placed(1 + matchmaker.EXPECT_SECONDS) == [(late, 1)]


def calls_of(work):
    calls = count()
    sys.setprofile(lambda *_: next(calls))
    try:
        result = work()
    finally:
        sys.setprofile(None)
    return next(calls), result


def test_equal_units_and_equal_nodes_share_their_evaluations(feed, monkeypatch):
    evaluations, scores = count(), ads.scores
    monkeypatch.setattr(ads, "scores", lambda *given: (next(evaluations), scores(*given))[1])
    for rank in range(200):
        feed.node(rank, attributes={"Rack": str(rank % 4), "Unread": str(rank)})
    for number in range(600):
        feed.ready(rank="Rack == Near", attributes={"Near": number % 3, "Unread": number})
    assert len(feed.placed()) == 600
    assert next(evaluations) == 4 * 3


def test_a_workload_with_no_expressions_evaluates_none(feed, monkeypatch):
    monkeypatch.delattr(ads, "node_ad")
    monkeypatch.delattr(ads, "unit_ad")
    feed.node(0, attributes={"Rack": "1"})
    feed.ready("0-3", attributes={"Near": 1})
    assert len(feed.placed()) == 4


@pytest.mark.parametrize("is_full", [False, True])
def test_a_costly_workload_holds_up_neither_a_pass_nor_another_workload(feed, is_full):
    for rank in range(20):
        feed.node(rank, free=0 if is_full else 1, attributes={"N": str(rank)})
    for number in range(300):
        costly = {"requirements": f"N != Mine && {SLOW}", "attributes": {"Text": TEXT, "Mine": number}}
        feed.ready(workload=0, priority=9, **costly)
    feed.ready("0-19", workload=1)
    placed = []
    for turn in range(20):
        if is_full and turn == 5:
            for rank in range(20):
                feed.free(rank, 1)
        placed += feed.one_pass()
    assert sorted(placed) == [(1, rank) for rank in range(20)]
    assert feed.scheduler.is_behind


def test_a_crowd_of_groups_takes_many_short_passes(feed):
    feed.node(0, memory=10**6, free=0)
    for memory in range(10_000):
        feed.ready(memory=memory)
    passes = 0
    while feed.scheduler.is_behind:
        passes += 1
        assert feed.one_pass() == []
    assert passes >= 4


@pytest.mark.parametrize("requirements", ["Fast", "Missing", "Cpus > 100"])
def test_a_node_that_matches_none_of_a_crowd_passes_it_cheaply(feed, requirements):
    feed.node(0, free=0, memory=10**6, properties=["fast"])
    feed.node(1, free=0, memory=10**6)
    for number in range(3000):
        feed.ready(requirements=requirements, memory=number, files={str(number): 1})
    last = feed.ready("0-9")
    assert feed.placed() == []
    for _ in range(2):  # the first sums up the blocks of the line
        feed.free(1, 1, memory=10**6)
        calls, placed = calls_of(feed.placed)
        assert placed == [(last, 1)]
    assert calls < 15_000
