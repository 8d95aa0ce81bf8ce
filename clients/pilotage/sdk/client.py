"""`Client` and `AsyncClient`: the same calls, and the little that differs in doing their I/O."""

from collections.abc import AsyncGenerator, Generator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, Unpack

import httpx

from pilotage.sdk.calls import Awaiting, Blocking, Steps
from pilotage.sdk.follower import FollowOptions, Subscription, follow, follow_async
from pilotage.sdk.locator import Endpoint, Locator
from pilotage.sdk.nodes import NodeCalls
from pilotage.sdk.routing import Outcome, pool_options, routed
from pilotage.sdk.tokens import TokenCalls

if TYPE_CHECKING:
    from pilotage.protocol.acquire import Message

T = TypeVar("T")
Pool = TypeVar("Pool", httpx.Client, httpx.AsyncClient)

_ACQUIRE = "/v1/resource.acquire"


class _BaseClient(NodeCalls, TokenCalls, Generic[Pool]):
    _pool_class: type[Pool]

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        token: str | None = None,
        *,
        ca: str | Path | None = None,
        home: str | Path | None = None,
        timeout: float = 30.0,
    ) -> None:
        """What is not given comes from PILOTAGE_URL, PILOTAGE_TOKEN and PILOTAGE_CA, else `access.json`."""
        self._locator = Locator(url, token, ca, home)
        self._timeout = timeout
        self._pools: dict[Endpoint, Pool] = {}

    def _pool(self, endpoint: Endpoint) -> Pool:
        if endpoint not in self._pools:
            self._pools[endpoint] = self._pool_class(**pool_options(endpoint))
        return self._pools[endpoint]


class Client(_BaseClient[httpx.Client], Blocking):
    """Talks to the service. A refusal is raised as a `PilotageError`."""

    _pool_class = httpx.Client

    def run(self, steps: Steps[T]) -> T:
        exchanges = routed(steps, self._locator, self._timeout)
        try:
            sending = next(exchanges)
            while True:
                sending = exchanges.send(self._send(*sending))
        except StopIteration as stop:
            result: T = stop.value
            return result

    def _send(self, endpoint: Endpoint, request: httpx.Request) -> Outcome:
        try:
            return self._pool(endpoint).send(request)
        except httpx.RequestError as error:
            return error

    def follow(self, path: str, **options: Unpack[FollowOptions]) -> Generator[Any]:
        """The messages of any stream, without end: after a break it goes on from the last cursor."""
        return follow(Subscription(path, self._locator, **options), self._pool)

    def acquire(self, **options: Unpack[FollowOptions]) -> Generator["Message"]:
        """Follow `resource.acquire`. `ResourceView` folds its messages."""
        return self.follow(_ACQUIRE, **options)

    def close(self) -> None:
        while self._pools:
            self._pools.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_BaseClient[httpx.AsyncClient], Awaiting):
    """`Client` for asyncio: its calls are awaited, and its streams read with `async for`."""

    _pool_class = httpx.AsyncClient

    async def run(self, steps: Steps[T]) -> T:
        exchanges = routed(steps, self._locator, self._timeout)
        try:
            sending = next(exchanges)
            while True:
                sending = exchanges.send(await self._send(*sending))
        except StopIteration as stop:
            result: T = stop.value
            return result

    async def _send(self, endpoint: Endpoint, request: httpx.Request) -> Outcome:
        try:
            return await self._pool(endpoint).send(request)
        except httpx.RequestError as error:
            return error

    def follow(self, path: str, **options: Unpack[FollowOptions]) -> AsyncGenerator[Any]:
        """The messages of any stream, without end: after a break it goes on from the last cursor."""
        return follow_async(Subscription(path, self._locator, **options), self._pool)

    def acquire(self, **options: Unpack[FollowOptions]) -> AsyncGenerator["Message"]:
        """Follow `resource.acquire`. `ResourceView` folds its messages."""
        return self.follow(_ACQUIRE, **options)

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
