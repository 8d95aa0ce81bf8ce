"""How to start a process that the signals of the agent's terminal do not reach."""

import os
from contextlib import suppress
from typing import Any


def _detachment() -> dict[str, Any]:
    """Conda's Python is built for a C library that cannot spawn into a new session, so it gets a group."""
    try:
        with suppress(FileNotFoundError):
            os.posix_spawn("", ["nothing"], {}, setsid=True)
    except NotImplementedError:
        return {"setpgroup": 0}
    return {"setsid": True}


DETACHED = _detachment()  # for os.posix_spawn
