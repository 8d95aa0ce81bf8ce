"""`access.json`: how clients on the service's machine find it."""

import json
import os
import tempfile
from pathlib import Path
from typing import NotRequired, TypedDict

from pilotage.protocol.process import is_running


class AccessFile(TypedDict):
    url: str
    token: str
    process: str
    ca: NotRequired[str]  # the certificate to trust, as PEM text


def default_home() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(os.environ.get("PILOTAGE_HOME") or Path(state, "pilotage"))


def read_access(home: Path) -> AccessFile | None:
    try:
        access: AccessFile = json.loads((home / "access.json").read_bytes())
    except FileNotFoundError:
        return None
    return access


def write_access(home: Path, access: AccessFile) -> None:
    write_private(home / "access.json", json.dumps(access, indent=2).encode() + b"\n")


def is_safe_to_use(access: AccessFile) -> bool:
    """Whether the token would reach the service. Without TLS, anyone may have taken a dead service's port."""
    return access["url"].startswith("https:") or bool(is_running(access.get("process", "")))


def write_private(path: Path, content: bytes) -> None:
    """Replace a file whole, readable by its owner alone."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
