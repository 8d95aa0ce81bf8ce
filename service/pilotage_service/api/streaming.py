"""Sends a stream of messages as server-sent events, or as one JSON object a line."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from operator import attrgetter
from typing import Any

from fastapi import Response
from pydantic import BaseModel, Field
from starlette.types import Receive, Scope, Send

from pilotage.protocol.problems import PilotageError
from pilotage_service.api.auth import Call
from pilotage_service.engine.events import Frame, Push

NDJSON, SSE = "application/x-ndjson", "text/event-stream"
_NDJSON_OF, _SSE_OF = attrgetter("ndjson"), attrgetter("sse")

Source = Callable[[Push], AsyncGenerator[list[Frame]]]


class Resumption(BaseModel):
    after: str | None = Field(None, description="A cursor. The header `Last-Event-ID` overrides it.")

    def cursor(self, call: Call) -> str | None:
        return call.header("last-event-id") or self.after


class MessageStream(Response):
    media_type = SSE

    def __init__(self, call: Call, source: Source, status_code: int = 200) -> None:
        call.check_room()
        self._call = call
        self._source = source
        self._as_lines = NDJSON in (call.header("accept") or "")
        self.status_code = status_code
        self.media_type = NDJSON if self._as_lines else SSE
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._transport: asyncio.Transport = scope["extensions"]["pilotage"]["transport"]
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        if scope["method"] != "HEAD":
            with suppress(PilotageError):
                await self._call.while_connected(self._pump(send))
        if self._call.is_revoked and self._transport.get_write_buffer_size():
            self._transport.abort()  # a reader that has stalled would never take the end
        await send({"type": "http.response.body", "body": b""})

    async def _pump(self, send: Send) -> None:
        async with aclosing(self._source(self._push)) as messages:
            async for frames in messages:
                if self._call.is_revoked:
                    return
                await send({"type": "http.response.body", "body": self._encode(frames), "more_body": True})

    def _push(self, frames: list[Frame]) -> bool:
        transport = self._transport
        if transport.get_write_buffer_size() or transport.is_closing() or self._call.is_revoked:
            return False
        body = self._encode(frames)
        transport.write(b"%x\r\n%b\r\n" % (len(body), body))  # as uvicorn frames it: always in chunks
        return True

    def _encode(self, frames: list[Frame]) -> bytes:
        return b"".join(map(_NDJSON_OF if self._as_lines else _SSE_OF, frames))


class ByteStream(Response):
    """A user's bytes. Browsers are told not to guess what they are."""

    media_type = "application/octet-stream"

    def __init__(
        self, call: Call, chunks: AsyncGenerator[bytes], status_code: int = 200, size: int | None = None
    ) -> None:
        self._is_stream = size is None
        if self._is_stream:
            call.check_room()
        self._call = call
        self._chunks = chunks
        self.status_code = status_code
        length = {} if size is None else {"Content-Length": str(size)}
        self.init_headers({"X-Content-Type-Options": "nosniff", "X-Accel-Buffering": "no", **length})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def pump() -> None:
            async with aclosing(self._chunks):
                async for chunk in self._chunks:
                    self._call.check_token()
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})

        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        try:
            await self._call.while_connected(pump(), is_stream=self._is_stream)
        except PilotageError:
            scope["extensions"]["pilotage"]["transport"].abort()  # so that a part never passes for the whole
            await self._call.disconnection()
        else:
            await send({"type": "http.response.body", "body": b""})


def describe_stream(message: Any) -> dict[str, Any]:
    """Route options that put a stream's messages in the OpenAPI schema."""
    description = f"Messages without end: server-sent events, or lines with `Accept: {NDJSON}`."
    return {
        "response_class": MessageStream,
        "responses": {200: {"description": description, "model": message}},
    }
