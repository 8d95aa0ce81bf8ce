"""The agent's two HTTP calls. Most agents make neither, so httpx is imported late."""

import asyncio
import hashlib
import random
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from pilotage.protocol.problems import PilotageError, Unavailable
from pilotage.sdk.locator import Locator

_CHUNK = 2**18


def pauses() -> Iterator[float]:
    """Between tries. They are jittered, so that a cluster's agents do not all come back at once."""
    longest = 0.05
    while True:
        yield random.uniform(longest / 2, longest)
        longest = min(1.5 * longest, 2.0)


async def upload(locator: Locator, workload: int, file: Path) -> str:
    """Tries for as long as the service is unavailable. Returns the blob's hash."""
    digest, pause = await asyncio.to_thread(_sha256, file), pauses()
    while True:
        try:
            await call(locator, "PUT", f"/v1/blobs/{digest}?workload={workload}", file)
            return digest
        except Unavailable:
            await asyncio.sleep(next(pause))


async def call(locator: Locator, method: str, path: str, body: Path | None = None) -> None:
    import httpx

    for endpoint in locator.endpoints():
        content = _chunks(body) if body else None
        client = httpx.AsyncClient(
            verify=endpoint.ssl_context() or False,  # without TLS, loading certificates is wasted time
            trust_env=endpoint.may_use_proxy,
            timeout=httpx.Timeout(60, connect=5),
        )
        try:
            async with client:
                reply = await client.request(
                    method, endpoint.url + path, headers=endpoint.headers, content=content
                )
        except httpx.TransportError:
            continue
        if reply.is_success:
            return
        if reply.status_code not in (502, 503, 504):
            raise PilotageError.of(reply.status_code, reply.text)
    raise Unavailable("the service does not answer")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


async def _chunks(path: Path) -> AsyncIterator[bytes]:
    with await asyncio.to_thread(path.open, "rb") as file:
        while chunk := await asyncio.to_thread(file.read, _CHUNK):
            yield chunk
