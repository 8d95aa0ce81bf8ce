"""How a call is written once for both clients.

A call is a generator without I/O: it yields a `Request` (or a `Pause`), is sent the response, and returns.
`@call` makes it a plain method of a `Blocking` object, and a coroutine method of an `Awaiting` one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload
from urllib.parse import quote

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    """Keys of `query` whose value is None are left out, and those with a list are repeated."""

    method: str
    path: str
    query: Mapping[str, object] = field(default_factory=dict)
    body: object = None
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None  # in place of the client's
    extra_seconds: float = 0  # how long the service may rightly take, beyond the client's timeout
    repeatable: bool = True  # whether it may be sent again when its outcome is unknown


@dataclass(frozen=True)
class Pause:
    """A wait, or in its place a `chore` that blocks, which `AsyncClient` gives to a thread."""

    seconds: float
    chore: Callable[[], object] | None = None


Steps = Generator[Request | Pause, Any, T]
OnProgress = Callable[[str, int, int], object]  # is told what is being done, the bytes so far, and in all


def blocking(chore: Callable[[], T]) -> Steps[T]:
    """The result of work on local files."""
    results: list[T] = []
    yield Pause(0, lambda: results.append(chore()))
    return results[0]


def fetch(request: Request) -> Steps[Any]:
    """The JSON reply to one request."""
    response = yield request
    return response.json()


def given(**values: object) -> dict[str, object]:
    """The values that are not None, so that the service fills in its own defaults."""
    return {key: value for key, value in values.items() if value is not None}


def listed(names: str | Iterable[str]) -> list[str]:
    """One name stands for itself, and not for its letters."""
    return [names] if isinstance(names, str) else list(names)


def segment(name: str) -> str:
    """A name as one step of a path, even if it is `..` or holds a slash."""
    return quote(name, safe="", errors="backslashreplace").replace(".", "%2E")


class Blocking(ABC):
    @abstractmethod
    def run(self, steps: Steps[T]) -> T: ...


class Awaiting(ABC):
    @abstractmethod
    async def run(self, steps: Steps[T]) -> T: ...


class call(Generic[P, T]):
    """Decorates a call. One call uses another with `yield from Topic.other.steps(self, ...)`."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        @wraps(steps)
        def method(runner: Blocking | Awaiting, /, *args: P.args, **kwargs: P.kwargs) -> object:
            return runner.run(steps(runner, *args, **kwargs))

        self.steps = steps
        self.__doc__ = steps.__doc__
        self._method = method

    @overload
    def __get__(self, runner: None, owner: type) -> Self: ...
    @overload
    def __get__(self, runner: Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, runner: Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, runner: Blocking | Awaiting | None, owner: type) -> object:
        return self if runner is None else MethodType(self._method, runner)
