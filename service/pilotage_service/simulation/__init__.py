"""The real core and the real scheduler on a virtual clock. docs/simulate.md says what is modelled."""

from pilotage_service.simulation.model import Figures, Outcome, Platform
from pilotage_service.simulation.timeline import draw
from pilotage_service.simulation.world import Scenario

__all__ = ["Figures", "Outcome", "Platform", "Scenario", "draw"]
