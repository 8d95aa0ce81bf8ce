"""How to start a process that the signals of the agent's terminal do not reach."""

import os
from contextlib import suppress
from typing import Any

_OWN_GROUP = {"setpgroup": 0}


def _detachment() -> dict[str, Any]:
    """Conda's Python is built for a C library that cannot spawn into a new session, so it gets a group."""
    try:
        with suppress(FileNotFoundError):
            os.posix_spawn("", ["nothing"], {}, setsid=True)
    except NotImplementedError:
        return _OWN_GROUP
    return {"setsid": True}


DETACHED = _detachment()  # for os.posix_spawn


def for_units() -> dict[str, Any]:
    """A session costs a tenth of a spawn, and serves only to keep units off the agent's terminal."""
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return _OWN_GROUP
    return DETACHED
