"""A job in slices hides what it builds from the collector, and no garbage with it."""

import gc
import weakref
from types import SimpleNamespace

import pytest

from pilotage_service.engine.leader import Leader
from pilotage_service.settings import Settings
from tests.rig.core import Bench


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
def leader(tmp_path):
    gc.disable()
    yield Leader(Bench().state, None, SimpleNamespace(is_certain=True), Settings(home=tmp_path))
    gc.unfreeze()
    gc.enable()


async def test_a_short_job_hides_nothing(leader):
    in_use = Cycle()
    await leader.in_slices(None for _ in range(2))
    held = weakref.ref(in_use)
    del in_use
    gc.collect()
    assert held() is None


async def test_a_long_job_hides_no_earlier_garbage(leader):
    held = weakref.ref(Cycle())
    await leader.in_slices(None for _ in range(20))
    gc.collect()
    assert held() is None and gc.get_freeze_count()
