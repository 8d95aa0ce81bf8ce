"""The built-in scheduler, and the view of a queue that any scheduler can use. Neither does I/O."""

from pilotage.scheduler.scheduler import Scheduler
from pilotage.scheduler.view import Group, Needs, Node, QueueView, teams

__all__ = ["Group", "Needs", "Node", "QueueView", "Scheduler", "teams"]
