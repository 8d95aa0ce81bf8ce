"""A lean HTTP client for loopback. An ordinary one takes so much CPU that it hides the server's speed."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import cast

import httptools


def encode(method: str, path: str, body: object = None, headers: dict[str, str] | None = None) -> bytes:
    """A whole request, made ahead of the time that is measured."""
    content = b"" if body is None else json.dumps(body).encode()
    fields = {"Host": "127.0.0.1", "Content-Type": "application/json", "Content-Length": len(content)}
    head = "".join(f"{name}: {value}\r\n" for name, value in (fields | (headers or {})).items())
    return f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + content


class Connection(asyncio.Protocol):
    """One request at a time, or one stream of lines."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._body = bytearray()
        self._on_line: Callable[[bytes], None] | None = None
        self._reply: asyncio.Future[bytes] | None = None
        self.closed = asyncio.Event()

    def call(self, request: bytes) -> asyncio.Future[bytes]:
        """The body of the reply, which must be a success."""
        if self._transport.is_closing():
            raise ConnectionError("the server closed the connection")
        self._reply = asyncio.get_running_loop().create_future()
        self._transport.write(request)
        return self._reply

    def follow(self, request: bytes, on_line: Callable[[bytes], None]) -> asyncio.Future[bytes]:
        """The first line of a stream. Later lines go to `on_line`."""
        self._on_line = on_line
        return self.call(request)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        self.closed.set()
        self._settle(error or ConnectionError("the server closed the connection"))

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, chunk: bytes) -> None:
        self._body += chunk
        if self._on_line and b"\n" in chunk and self._parser.get_status_code() == 200:
            *lines, self._body = self._body.split(b"\n")
            for line in map(bytes, lines):
                if self._reply:
                    self._settle(line)
                else:
                    self._on_line(line)

    def on_message_complete(self) -> None:
        status, body = self._parser.get_status_code(), bytes(self._body)
        self._body.clear()
        self._settle(body if status < 300 else RuntimeError(f"status {status}: {body!r}"))

    def _settle(self, outcome: bytes | Exception) -> None:
        reply, self._reply = self._reply, None
        if reply is None or reply.cancelled():
            return
        if isinstance(outcome, Exception):
            reply.set_exception(outcome)
        else:
            reply.set_result(outcome)


@asynccontextmanager
async def connect(port: int, count: int = 1) -> AsyncIterator[list[Connection]]:
    loop = asyncio.get_running_loop()
    opened = [await loop.create_connection(Connection, "127.0.0.1", port) for _ in range(count)]
    try:
        yield [connection for _, connection in opened]
    finally:
        for transport, _ in opened:
            transport.close()
