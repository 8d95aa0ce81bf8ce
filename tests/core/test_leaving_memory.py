"""A finished workload leaves memory whole, and takes no change with it."""

import gc
import weakref

import pytest

from pilotage.protocol.workload import Selection
from pilotage_service.core import cycle
from pilotage_service.core.units import control
from tests.rig.core import LOST_AFTER, Bench


@pytest.fixture
def bench():
    return Bench()


def test_a_delete_may_share_a_commit_with_the_end_of_its_workload(bench):
    workload = bench.submit({"array": "1-3"})
    bench.call(control.cancel, workload, Selection())
    bench.call(control.delete, workload.row())
    stored = bench.commit().workloads[workload.id]
    assert (stored.state, stored.size) == ("deleted", 3)


def test_a_pause_before_the_commit_drops_nothing_that_is_yet_to_be_stored(bench):
    workload = bench.submit({"array": "1-3"})
    bench.call(control.cancel, workload, Selection())
    bench.now += 2 * cycle.KEEP_FINISHED_SECONDS
    bench.call(cycle.tick, LOST_AFTER)
    assert [row.state for row in bench.commit().units.values()] == ["canceled"] * 3
    bench.call(cycle.tick, LOST_AFTER)
    assert not bench.state.workloads


def test_a_workload_is_freed_without_the_collector(bench):
    workload = bench.submit(
        {"name": "first"},
        {"name": "a", "array": "1-2", "after_any": ["first"], "cluster": "c"},
        {"name": "b", "array": "1-2", "after": ["first"], "after_each": ["a"]},
        scheduler="absent",
    )
    bench.call(control.cancel, workload, Selection())
    bench.commit()
    gc.disable()
    try:
        bench.call(control.delete, workload.row())
        held = weakref.ref(workload)
        del workload
        assert held() is None
    finally:
        gc.enable()
