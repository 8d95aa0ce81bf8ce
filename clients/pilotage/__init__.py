"""Pilotage: a durable, asynchronous resource manager for clusters."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pilotage.protocol.idset import IdSet as IdSet
    from pilotage.protocol.problems import PilotageError as PilotageError
    from pilotage.sdk.client import AsyncClient as AsyncClient
    from pilotage.sdk.client import Client as Client
    from pilotage.sdk.handles import AsyncHandle as AsyncHandle
    from pilotage.sdk.handles import Handle as Handle
    from pilotage.sdk.outcomes import TimedOut as TimedOut
    from pilotage.sdk.outcomes import UnitsFailed as UnitsFailed
    from pilotage.sdk.stages import pipeline as pipeline
    from pilotage.sdk.view import ResourceView as ResourceView

# Imported on first use, so that the CLI and agents pay only for what they need.
_MODULES = {
    "AsyncClient": "pilotage.sdk.client",
    "AsyncHandle": "pilotage.sdk.handles",
    "Client": "pilotage.sdk.client",
    "Handle": "pilotage.sdk.handles",
    "IdSet": "pilotage.protocol.idset",
    "PilotageError": "pilotage.protocol.problems",
    "ResourceView": "pilotage.sdk.view",
    "TimedOut": "pilotage.sdk.outcomes",
    "UnitsFailed": "pilotage.sdk.outcomes",
    "pipeline": "pilotage.sdk.stages",
}
__all__ = [
    "AsyncClient",
    "AsyncHandle",
    "Client",
    "Handle",
    "IdSet",
    "PilotageError",
    "ResourceView",
    "TimedOut",
    "UnitsFailed",
    "pipeline",
]

if not TYPE_CHECKING:  # a type checker would take any misspelt name for an export

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'pilotage' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)
