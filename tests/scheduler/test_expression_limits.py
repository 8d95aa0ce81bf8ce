"""No request makes the service evaluate for long, whatever its expressions. Work is counted, not timed."""

import pytest

from pilotage.classad import Expression
from pilotage.scheduler.ads import check_node_attributes
from pilotage_service.core.scheduling import placement, reasons
from pilotage_service.core.units import progress
from tests.rig.core import Bench

SLOW = "size(Text) > 0"  # about 15,000 steps
ATTRIBUTES = {"Text": "ab " * 20_000}


@pytest.fixture
def bench():
    bench = Bench()
    for number in range(100):
        bench.join(f"n{number}", cores=4)
    bench.commit()
    return bench


@pytest.fixture
def evaluations(monkeypatch):
    made, evaluate = [], Expression.evaluate
    monkeypatch.setattr(Expression, "evaluate", lambda *given: (made.append(1), evaluate(*given))[1])
    return made


def costly(requirements=SLOW, **keys):
    return {"requirements": requirements, "attributes": ATTRIBUTES, **keys}


def test_a_listing_shares_one_limit_among_all_its_kinds(bench, evaluations):
    workload = bench.submit(*(costly(f"{SLOW} && {n} < 0") for n in range(50)), scheduler="away")
    page = bench.call(progress.unit_page, workload, workload.numbers, None, 1000)
    assert all(unit["reason"] for unit in page["units"])
    assert 0 < len(evaluations) < 20


def test_an_explanation_stops_within_a_node_and_says_so(bench, evaluations):
    many_clauses = " && ".join(f"{SLOW} - {n}" for n in range(100))
    workload = bench.submit(costly(many_clauses), costly(), scheduler="away")
    causes = bench.call(reasons.explain, workload, workload.numbers)["causes"]
    assert [cause["details"][-1].startswith("these expressions take too long") for cause in causes] == [
        True
    ] * 2
    assert len(evaluations) < 60


def test_an_explanation_says_when_it_saw_only_some_nodes(bench):
    workload = bench.submit(costly(), scheduler="away")
    [cause] = bench.call(reasons.explain, workload, workload.numbers)["causes"]
    assert cause["details"][0].startswith(f"{SLOW} rules out 0 of the first ")


def test_costly_placements_are_taken_a_few_at_a_time_and_plain_ones_at_once(bench):
    workload = bench.submit(costly(array="0-98"), {"name": "plain"}, scheduler="away")
    proposals = [{"workload": workload.id, "unit": n, "attempt": 1, "ranks": [n]} for n in range(100)]
    accepted = [0]
    while accepted[-1] < 100:
        verdicts = bench.call(placement.place, proposals)["placements"]
        assert verdicts[-1]["accepted"]
        assert all(each["accepted"] or "propose it again" in each["reason"] for each in verdicts)
        accepted.append(sum(each["accepted"] for each in verdicts))
        assert 1 < accepted[-1] - accepted[-2] < 70


def test_a_costly_team_is_placed_all_the_same(bench, evaluations):
    workload = bench.submit(costly(nodes=100))
    assert workload.units[0].state == "placed"
    assert len(evaluations) < 80


def test_a_node_cannot_bring_more_patterns_than_can_be_read_at_once():
    with pytest.raises(ValueError, match="fewer with large patterns"):
        check_node_attributes({f"A{n}": f'regexp("\\\\pL{{5}}{n}", Owner)' for n in range(256)})
