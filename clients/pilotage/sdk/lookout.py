"""Gets a client away from a frozen leader, which accepts connections and never answers.

A timeout cannot tell it from a leader that is at work on a big request. So while an answer is
overdue, a thread asks the other URLs whether one of them leads, and if so hangs up on the old one.
"""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from pilotage.sdk.locator import Endpoint, Locator

_REPLY_SECONDS = 0.5
_STREAM_SECONDS = 5.5  # streams and channels say something every 5 s
_LOOK_SECONDS = 0.5
_PROBE_SECONDS = 1.0


class Wait:
    """One exchange with one endpoint."""

    def __init__(self, lookout: "Lookout", endpoint: "Endpoint") -> None:
        self._lookout, self.endpoint = lookout, endpoint
        self.due = time.monotonic() + _REPLY_SECONDS

    def heard(self) -> None:
        self.due = time.monotonic() + _STREAM_SECONDS

    def uses(self, connection: object, its_socket: socket.socket) -> None:
        """The socket stays known for as long as its connection lives, which may be in a pool."""
        self._lookout.note(connection, self.endpoint, its_socket)

    def trace(self, event: str, info: dict[str, Any]) -> None:
        """For httpx's `trace` extension, its only way to a socket that has not answered."""
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self.uses(info["return_value"], info["return_value"].get_extra_info("socket"))

    async def trace_async(self, event: str, info: dict[str, Any]) -> None:
        self.trace(event, info)


class Lookout:
    def __init__(self, locator: "Locator") -> None:
        self._locator = locator
        self._lock = threading.Lock()
        self._waits: set[Wait] = set()
        self._sockets: WeakKeyDictionary[object, tuple[Endpoint, socket.socket]] = WeakKeyDictionary()
        self._thread: threading.Thread | None = None

    @contextmanager
    def waiting_for(self, endpoint: "Endpoint") -> Iterator[Wait]:
        wait = Wait(self, endpoint)
        if self._locator.has_standby:
            with self._lock:
                self._waits.add(wait)
                if not (self._thread and self._thread.is_alive()):  # a fork leaves it dead
                    self._thread = threading.Thread(target=self._keep_watch, name="lookout", daemon=True)
                    self._thread.start()
        try:
            yield wait
        finally:
            self._waits.discard(wait)  # with no lock, since the collector may close a stream at any time

    def note(self, connection: object, endpoint: "Endpoint", its_socket: socket.socket) -> None:
        with self._lock:
            self._sockets[connection] = endpoint, its_socket

    def _keep_watch(self) -> None:
        while True:
            time.sleep(_LOOK_SECONDS)
            with self._lock:
                if not (waits := self._waits.copy()):
                    self._thread = None
                    return
            for endpoint in {wait.endpoint for wait in waits if wait.due <= time.monotonic()}:
                successor = next(filter(_leads, self._locator.others(endpoint)), None)
                if successor and not _leads(endpoint):  # else both URLs are of one service
                    self._locator.prefer(successor)
                    self._hang_up(endpoint)

    def _hang_up(self, endpoint: "Endpoint") -> None:
        with self._lock:
            sockets = [each for reaches, each in self._sockets.values() if reaches == endpoint]
        for each in sockets:
            # By way of a copy, since uvloop's sockets refuse `shutdown`.
            with suppress(OSError), socket.fromfd(each.fileno(), each.family, each.type) as copy:
                copy.shutdown(socket.SHUT_RDWR)


def _leads(endpoint: "Endpoint") -> bool:
    from pilotage.sdk.dialing import is_ready

    return is_ready(endpoint, _PROBE_SECONDS)
