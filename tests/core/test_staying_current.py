"""What schedulers and users are told follows each change."""

import pytest

from pilotage.protocol.workload import Selection
from pilotage_service.core.scheduling import reasons
from pilotage_service.core.units import attempts, control
from tests.rig.core import Bench


@pytest.fixture
def bench():
    return Bench()


def test_a_property_from_a_new_inventory_reaches_the_scheduler(bench):
    bench.declare("n", cores="0-1")
    bench.join("n")
    [unit] = bench.submit({"requirements": 'member("fast", Properties)'}).units
    assert unit.state == "ready"
    bench.declare("n", cores="0-1", properties={"fast": "0"})
    bench.commit()
    assert unit.state == "placed"


def test_a_unit_that_waits_again_does_not_avoid_its_node_for_ever(bench):
    bench.join("n")
    workload = bench.submit({"name": "a"}, {"name": "b", "after_any": ["a"], "retries": 1})
    first, second = workload.units
    bench.end(first, "failed")
    bench.call(control.retry, workload, Selection(units=["a"]))
    bench.end(second, "failed")
    assert second.state == "waiting"
    bench.now += attempts.AVOID_SECONDS
    bench.call(attempts.stop_avoiding)
    assert second.avoid is None


def test_explain_tells_apart_the_units_of_an_array_whose_requirements_differ(bench):
    bench.join("n", cores=1)
    bench.submit({"name": "busy"})
    workload = bench.submit({"name": "a", "array": "1-2", "requirements": "{{index}} == 1"})
    causes = bench.call(reasons.explain, workload, workload.numbers)["causes"]
    assert [(cause["examples"], cause["unfit"]) for cause in causes] == [(["a.1"], False), (["a.2"], True)]


def test_explain_looks_at_only_so_many_units_of_such_an_array(bench):
    workload = bench.submit({"name": "a", "array": "1-500", "attributes": {"n": "{{index}}"}})
    causes = bench.call(reasons.explain, workload, workload.numbers)["causes"]
    assert [cause["count"] for cause in causes] == [100, 400]


def test_explain_works_out_one_reason_for_a_run_of_equal_units(bench, monkeypatch):
    workload = bench.submit(
        {"name": "a"}, *[{}] * 99, *[{"after": ["a"]}] * 200, {"name": "b", "array": "1-300"}
    )
    bench.call(control.cancel, workload, Selection(units=["b"]))
    asked, in_full = [], reasons.Reasons.in_full
    monkeypatch.setattr(
        reasons.Reasons, "in_full", lambda self, unit: asked.append(unit) or in_full(self, unit)
    )
    causes = bench.call(reasons.explain, workload, workload.numbers)["causes"]
    assert {cause["state"]: cause["count"] for cause in causes} == {
        "ready": 100,
        "waiting": 200,
        "canceled": 300,
    }
    assert len(asked) == 3
