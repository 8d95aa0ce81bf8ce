"""The ways to start a pilot's agents."""

from importlib import import_module
from pathlib import Path

from pilotage.site.config import SiteConfig
from pilotage.site.launchers.base import Launcher


def make_launcher(kind: str, config: SiteConfig, home: Path) -> Launcher:
    """Raises `Invalid` if it cannot work here. Only the one that is used is imported, as PSI/J is slow to."""
    launcher: Launcher = getattr(import_module(f"{__name__}.{kind}"), kind.title())(config, home)
    launcher.check()
    return launcher
