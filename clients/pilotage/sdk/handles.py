"""`Handle` and `AsyncHandle`: some units of a workload, with the calls and streams about them."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Sequence
from contextlib import aclosing, closing
from typing import TYPE_CHECKING, Generic, Self, TypeVar, Unpack

from pilotage.protocol.units import UNIT_STATES, Progress, Stream, UnitInfo, UnitState, Waited
from pilotage.sdk.calls import Awaiting, Blocking, Steps, segment
from pilotage.sdk.unit_calls import Named, UnitCalls
from pilotage.sdk.watching import Changes, Completions, Output, Watch
from pilotage.sdk.workloads import AddOptions, Scope, Work, submission

if TYPE_CHECKING:
    from pilotage.sdk.client import AsyncClient, Client

T = TypeVar("T")
AnyClient = TypeVar("AnyClient", bound="Client | AsyncClient")


class _BaseHandle(UnitCalls, Generic[AnyClient]):
    def __init__(self, client: AnyClient, scope: Scope) -> None:
        self.client, self.scope = client, scope
        self._locator, self._patience = client.locator, client.timeout

    @property
    def id(self) -> int:
        """The workload's."""
        return self.scope.id

    @property
    def workload(self) -> Self:
        """A handle on all units of the workload."""
        return type(self)(self.client, Scope(self.id))

    def select(self, units: str | Iterable[str]) -> Self:
        """A handle on these units, arrays and stages of the workload. An empty list means none."""
        return type(self)(self.client, Scope.named(self.id, units))

    def _following(self, unit: Named, stream: Stream, attempt: int | None) -> Steps[Output]:
        name = yield from self._name_of(unit)
        if attempt is None:  # "the latest" could be another one after a break
            yield from UnitCalls.wait.steps(one := self.select(name), state="staging_in")
            attempt = next((u["attempts"] for u in (yield from UnitCalls.units.steps(one, limit=1))), None)
        return Output(self._locator, f"{self.scope.path}/units/{segment(name)}/{stream}", attempt or None)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on workload {self.id}: {self.scope.selection or 'all units'}>"


class Handle(_BaseHandle["Client"], Blocking):
    """The streams end when all of its units have ended, and raise `TimedOut` if `timeout` comes first."""

    def run(self, steps: Steps[T]) -> T:
        return self.client.run(steps)

    def add(self, work: Work, **options: Unpack[AddOptions]) -> "Handle":
        """Add units to the open workload. Gives a handle on just those."""
        return Handle(
            self.client, self.run(submission(work, options, self._locator, self._patience, self.scope))
        )

    def as_completed(self, timeout: float | None = None) -> Generator[UnitInfo]:
        """Each unit once, when it has ended."""
        return self.client.stream(Completions(self._locator, self.scope, timeout))

    def watch(self, timeout: float | None = None, *, show: Sequence[UnitState] = ()) -> Generator[Progress]:
        """The counts as they change, with the units that came into the states in `show`."""
        return self.client.stream(Watch(self._locator, self.scope, show, timeout))

    def on_change(self, callback: Callable[[UnitInfo], object], timeout: float | None = None) -> Waited:
        """Wait, and call back with each unit that is seen in a new state."""
        changes = Changes(self._locator, self.scope, UNIT_STATES, timeout)
        with closing(self.client.stream(changes)) as units:
            for unit in units:
                callback(unit)
        return changes.waited

    def follow(
        self, unit: Named = None, stream: Stream = "stdout", *, attempt: int | None = None
    ) -> Generator[bytes]:
        """A unit's output as it is written, until the attempt ends."""
        yield from self.client.stream(self.run(self._following(unit, stream, attempt)))


class AsyncHandle(_BaseHandle["AsyncClient"], Awaiting):
    """`Handle` for asyncio: its calls are awaited, and its streams read with `async for`."""

    async def run(self, steps: Steps[T]) -> T:
        return await self.client.run(steps)

    async def add(self, work: Work, **options: Unpack[AddOptions]) -> "AsyncHandle":
        """Add units to the open workload. Gives a handle on just those."""
        return AsyncHandle(
            self.client, await self.run(submission(work, options, self._locator, self._patience, self.scope))
        )

    def as_completed(self, timeout: float | None = None) -> AsyncGenerator[UnitInfo]:
        """Each unit once, when it has ended."""
        return self.client.stream(Completions(self._locator, self.scope, timeout))

    def watch(
        self, timeout: float | None = None, *, show: Sequence[UnitState] = ()
    ) -> AsyncGenerator[Progress]:
        """The counts as they change, with the units that came into the states in `show`."""
        return self.client.stream(Watch(self._locator, self.scope, show, timeout))

    async def on_change(self, callback: Callable[[UnitInfo], object], timeout: float | None = None) -> Waited:
        """Wait, and call back with each unit that is seen in a new state. The callback may be async."""
        changes = Changes(self._locator, self.scope, UNIT_STATES, timeout)
        async with aclosing(self.client.stream(changes)) as units:
            async for unit in units:
                if isinstance(result := callback(unit), Awaitable):
                    await result
        return changes.waited

    async def follow(
        self, unit: Named = None, stream: Stream = "stdout", *, attempt: int | None = None
    ) -> AsyncGenerator[bytes]:
        """A unit's output as it is written, until the attempt ends."""
        async with aclosing(
            self.client.stream(await self.run(self._following(unit, stream, attempt)))
        ) as chunks:
            async for chunk in chunks:
                yield chunk
