"""What the master and a host say on their socket, one JSON value a line.

The host sends its `Offer`, and gets `Terms`. It then sends lists of `Event`s, or the text of what ended it.
It leaves when the master's end closes. Units and their results take the agent's usual channel.
"""

import json
import socket
from typing import NamedTuple, TypedDict

from pilotage.protocol.access import AccessFile

INVITATION = "invitation"  # the suffix of a file beside the DAG
MEETING_SECONDS = 60.0


class Invitation(TypedDict):
    """How the ranks on other hosts reach the master. Only its owner can read it."""

    host: str
    port: int
    secret: str
    access: AccessFile


class Offer(NamedTuple):
    host: str
    rank: int
    workers: int
    cpus: int
    memory: int

    def cores(self, widest: int) -> int:
        """No more than its workers could use, so that counting cores is often all that it takes."""
        return min(self.cpus, self.workers * widest)


class Terms(NamedTuple):
    """With `counts_workers`, each worker is offered as a device that every unit asks for."""

    cores: int
    counts_workers: bool
    first_worker: int


class Event(NamedTuple):
    """An attempt has started or, with a `status`, ended. One that was stopped has no end."""

    time: float
    task: str
    cpus: int
    memory: int
    status: int | None = None
    seconds: float = 0.0


def send(channel: socket.socket, message: object) -> None:
    channel.sendall(json.dumps(message).encode() + b"\n")
