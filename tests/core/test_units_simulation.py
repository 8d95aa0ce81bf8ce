import os

import pytest

from pilotage_service.core import cycle
from pilotage_service.core.scheduling import placement
from pilotage_service.core.units import submission
from tests.rig.pilot_simulation import PilotSimulation
from tests.rig.simulation import Simulation


@pytest.mark.parametrize("kind", [Simulation, PilotSimulation])
@pytest.mark.parametrize("seed", range(int(os.environ.get("PILOTAGE_TEST_SEEDS", "30"))))
def test_every_unit_ends_once_through_crashes_delays_and_repeats(kind, seed, monkeypatch):
    def place_without_a_stale_refusal(state, placements):
        for verdict in placement.place(state, placements)["placements"]:
            # Only a change that is still being carried out in slices is unknown to the hosted scheduler.
            assert verdict["accepted"] or any(workload.unsettled for workload in state.changed), verdict

    monkeypatch.setattr(cycle, "place", place_without_a_stale_refusal)
    if seed % 2:
        monkeypatch.setattr(cycle, "SLICE", 3)
        monkeypatch.setattr(submission, "SLICE", 3)
    simulation = kind(seed)
    simulation.run()
    assert simulation.started
