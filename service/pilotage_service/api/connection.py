"""One HTTP connection. uvicorn bounds neither a request's head nor the time that a client takes.

Nothing is counted by address, since a whole cluster may share one.
"""

import asyncio
from http import HTTPStatus
from typing import Any, cast

from pydantic_core import to_json
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from pilotage.protocol.problems import PilotageError
from pilotage_service.api import limits
from pilotage_service.api.routing import PROBLEM_TYPE

_TURN_SECONDS = limits.HEAD_SECONDS / 10


class Joiner:
    """The transport as a reply sees it. uvicorn writes a head and a body apart, at twice the cost."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.close, self.is_closing, self._write = transport.close, transport.is_closing, transport.write
        self.body_follows = False
        self._head = b""

    def write(self, data: bytes) -> None:
        if self.body_follows:
            self._head, self.body_follows = data, False
        else:
            self._write(self._head + data)
            self._head = b""


class Connection(HttpToolsProtocol):
    """Counts turns, not the clock, so that a pause of this process is not the client's silence."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._joiner = Joiner(transport)
        # A stream writes to its socket without going through a task.
        self._extensions: Any = {"pilotage": {"transport": transport, "joiner": self._joiner}}
        self._patience: float = limits.HEAD_SECONDS
        self._head_bytes = self._body_bytes = self._unsent_bytes = 0
        self._turn = self.loop.call_later(_TURN_SECONDS, self._take_turn)
        # Of all connections, those that were not being served when last seen, oldest first.
        self._spare: dict[Connection, None] = self.app_state.setdefault("spare", {})
        self._spare[self] = None
        if len(self.connections) > limits.most_connections():
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_watching()
        super().connection_lost(exc)

    def handle_websocket_upgrade(self) -> None:
        self._stop_watching()
        super().handle_websocket_upgrade()

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)  # trailers count too, since the parser keeps them
        super().data_received(data)
        if self._head_bytes > limits.MAX_HEAD_BYTES:
            self._refuse(431, f"the request's line and headers are over {limits.MAX_HEAD_BYTES:,} bytes")
        elif len(self.pipeline) > limits.MAX_PIPELINED:
            self.transport.abort()

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "the request is not valid HTTP, or its URL is over 65,535 bytes")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._patience = limits.HEAD_SECONDS
        self.scope["extensions"] = self._extensions

    def on_headers_complete(self) -> None:
        self._patience = limits.IDLE_SECONDS
        super().on_headers_complete()
        if self.cycle:
            self.cycle.transport = cast(asyncio.Transport, self._joiner)

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        self._body_bytes += len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    @property
    def _is_served(self) -> bool:
        """Whether a call with a valid token is under way."""
        return self.cycle is not None and not self.cycle.response_complete and "token" in self.cycle.scope

    def _take_turn(self) -> None:
        self._turn = self.loop.call_later(_TURN_SECONDS, self._take_turn)
        unsent, earlier = self.transport.get_write_buffer_size(), self._unsent_bytes
        self._unsent_bytes = unsent
        if is_served := self._is_served:
            self._spare.pop(self, None)
        else:
            self._spare[self] = None
        waits_for_us = is_served and (not self.cycle.more_body or self.flow.read_paused)
        if waits_for_us or unsent < earlier or self._body_bytes >= limits.MIN_BODY_BYTES:
            self._patience, self._body_bytes = limits.IDLE_SECONDS, 0
        elif self._patience > 0:
            self._patience -= _TURN_SECONDS
        elif is_served or (self.scope and (self.cycle is None or self.cycle.scope is not self.scope)):
            self._refuse(408, "the request came too slowly")
        else:
            self.transport.abort()

    def _make_room(self) -> None:
        """Connections that do nothing, or have shown no token, give way to a new one."""
        while (oldest := next(iter(self._spare))) is not self:
            del self._spare[oldest]
            if not oldest._is_served:
                self.connections.discard(oldest)
                oldest.transport.abort()
                return
        self._refuse(503, f"the service has its most connections, {limits.most_connections():,}")

    def _refuse(self, status: int, detail: str) -> None:
        if not self.transport.is_closing() and not (self._is_served and self.cycle.response_started):
            body = to_json(PilotageError.of(status, detail).problem())
            head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: {PROBLEM_TYPE}\r\n"
            self.transport.write(
                f"{head}content-length: {len(body)}\r\nconnection: close\r\n\r\n".encode() + body
            )
        if self.transport.get_write_buffer_size():
            self.transport.abort()
        else:
            self.transport.close()

    def _stop_watching(self) -> None:
        self._turn.cancel()
        self._spare.pop(self, None)
