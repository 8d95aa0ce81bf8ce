"""`Client` and `AsyncClient`: the same calls, and the little that differs in doing their I/O."""

import time
from collections.abc import AsyncGenerator, Generator, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, Unpack

import httpx

from pilotage.sdk.calls import Awaiting, Blocking, Pause, Steps
from pilotage.sdk.follower import FollowOptions, Subscription, follow, follow_async
from pilotage.sdk.handles import AsyncHandle, Handle
from pilotage.sdk.locator import Endpoint, Locator
from pilotage.sdk.nodes import NodeCalls
from pilotage.sdk.pilots import PilotCalls
from pilotage.sdk.routing import Outcome, pool_options, routed
from pilotage.sdk.scheduling import SchedulingCalls, queue_path
from pilotage.sdk.tokens import TokenCalls
from pilotage.sdk.workloads import Scope, SubmitOptions, Work, WorkloadCalls, submission

if TYPE_CHECKING:
    from pilotage.protocol.acquire import Message
    from pilotage.protocol.queue import QueueMessage

T = TypeVar("T")
Pool = TypeVar("Pool", httpx.Client, httpx.AsyncClient)

_ACQUIRE = "/v1/resource.acquire"


class _BaseClient(NodeCalls, PilotCalls, SchedulingCalls, TokenCalls, WorkloadCalls, Generic[Pool]):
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
        self.locator = Locator(url, token, ca, home)
        self.timeout = timeout
        self._pools: dict[Endpoint, Pool] = {}

    def _pool(self, endpoint: Endpoint) -> Pool:
        if endpoint not in self._pools:
            self._pools[endpoint] = self._pool_class(**pool_options(endpoint))
        return self._pools[endpoint]


class Client(_BaseClient[httpx.Client], Blocking):
    """Talks to the service. A refusal is raised as a `PilotageError`."""

    _pool_class = httpx.Client

    def run(self, steps: Steps[T]) -> T:
        exchanges = routed(steps, self.locator, self.timeout)
        try:
            sending = next(exchanges)
            while True:
                sending = exchanges.send(self._do(sending))
        except StopIteration as stop:
            result: T = stop.value
            return result

    def _do(self, step: tuple[Endpoint, httpx.Request] | Pause) -> Outcome | None:
        if isinstance(step, Pause):
            (step.chore or partial(time.sleep, step.seconds))()
            return None
        endpoint, request = step
        try:
            with self.locator.lookout.waiting_for(endpoint) as wait:
                request.extensions["trace"] = wait.trace
                return self._pool(endpoint).send(request)
        except httpx.RequestError as error:
            return error

    def stream(self, subscription: Subscription) -> Generator[Any]:
        return follow(subscription, self._pool)

    def submit(self, work: Work, **options: Unpack[SubmitOptions]) -> Handle:
        """Start a workload: a whole document, some units, or one. Gives a handle on those units."""
        return Handle(self, self.run(submission(work, options, self.locator, self.timeout)))

    def workload(self, id: int, units: str | Iterable[str] | None = None) -> Handle:
        """A handle on a workload, or on these of its units, arrays and stages. It asks nothing yet."""
        return Handle(self, Scope.named(id, units))

    def follow(self, path: str, **options: Unpack[FollowOptions]) -> Generator[Any]:
        """The messages of any stream, without end: after a break it goes on from the last cursor."""
        return self.stream(Subscription(path, self.locator, **options))

    def acquire(self, **options: Unpack[FollowOptions]) -> Generator["Message"]:
        """Follow `resource.acquire`. `ResourceView` folds its messages."""
        return self.follow(_ACQUIRE, **options)

    def queue(self, name: str, **options: Unpack[FollowOptions]) -> Generator["QueueMessage"]:
        """Follow a scheduler's queue. `pilotage.scheduler.QueueView` folds its messages."""
        return self.follow(queue_path(name), **options)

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
        exchanges = routed(steps, self.locator, self.timeout)
        try:
            sending = next(exchanges)
            while True:
                sending = exchanges.send(await self._do(sending))
        except StopIteration as stop:
            result: T = stop.value
            return result

    async def _do(self, step: tuple[Endpoint, httpx.Request] | Pause) -> Outcome | None:
        import asyncio  # slow to import, and of no use to the CLI

        if isinstance(step, Pause):
            await (asyncio.to_thread(step.chore) if step.chore else asyncio.sleep(step.seconds))
            return None
        endpoint, request = step
        try:
            with self.locator.lookout.waiting_for(endpoint) as wait:
                request.extensions["trace"] = wait.trace_async
                return await self._pool(endpoint).send(request)
        except httpx.RequestError as error:
            return error

    def stream(self, subscription: Subscription) -> AsyncGenerator[Any]:
        return follow_async(subscription, self._pool)

    async def submit(self, work: Work, **options: Unpack[SubmitOptions]) -> AsyncHandle:
        """Start a workload: a whole document, some units, or one. Gives a handle on those units."""
        return AsyncHandle(self, await self.run(submission(work, options, self.locator, self.timeout)))

    def workload(self, id: int, units: str | Iterable[str] | None = None) -> AsyncHandle:
        """A handle on a workload, or on these of its units, arrays and stages. It asks nothing yet."""
        return AsyncHandle(self, Scope.named(id, units))

    def follow(self, path: str, **options: Unpack[FollowOptions]) -> AsyncGenerator[Any]:
        """The messages of any stream, without end: after a break it goes on from the last cursor."""
        return self.stream(Subscription(path, self.locator, **options))

    def acquire(self, **options: Unpack[FollowOptions]) -> AsyncGenerator["Message"]:
        """Follow `resource.acquire`. `ResourceView` folds its messages."""
        return self.follow(_ACQUIRE, **options)

    def queue(self, name: str, **options: Unpack[FollowOptions]) -> AsyncGenerator["QueueMessage"]:
        """Follow a scheduler's queue. `pilotage.scheduler.QueueView` folds its messages."""
        return self.follow(queue_path(name), **options)

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
