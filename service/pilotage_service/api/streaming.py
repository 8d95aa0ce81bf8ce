"""Sends a stream of messages as server-sent events, or as one JSON object a line."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

from fastapi import Response
from starlette.types import Receive, Scope, Send

from pilotage.protocol.problems import Unavailable
from pilotage_service.api.auth import Call
from pilotage_service.engine.events import Frame

NDJSON, SSE = "application/x-ndjson", "text/event-stream"


class MessageStream(Response):
    media_type = SSE

    def __init__(self, call: Call, frames: AsyncGenerator[list[Frame]], status_code: int = 200) -> None:
        self._call = call
        self._frames = frames
        self._as_lines = NDJSON in (call.header("accept") or "")
        self.status_code = status_code
        self.media_type = NDJSON if self._as_lines else SSE
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        if scope["method"] != "HEAD":
            with suppress(Unavailable):
                await self._call.while_connected(self._pump(send))
        await send({"type": "http.response.body", "body": b""})

    async def _pump(self, send: Send) -> None:
        async with aclosing(self._frames):
            async for frames in self._frames:
                if self._call.is_revoked:
                    return
                body = b"".join([frame.ndjson if self._as_lines else frame.sse for frame in frames])
                await send({"type": "http.response.body", "body": body, "more_body": True})


def describe_stream(message: Any) -> dict[str, Any]:
    """Route options that put a stream's messages in the OpenAPI schema."""
    description = f"Messages without end: server-sent events, or lines with `Accept: {NDJSON}`."
    return {
        "response_class": MessageStream,
        "responses": {200: {"description": description, "model": message}},
    }
