"""Follows a stream through restarts, failovers and silence, from cursor to cursor."""

import json
import logging
import time
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import aclosing, closing
from typing import Any, TypedDict, Unpack

import httpx

from pilotage.protocol.problems import PilotageError, Unavailable
from pilotage.sdk.calls import Request
from pilotage.sdk.locator import Endpoint, Locator
from pilotage.sdk.pauses import pauses
from pilotage.sdk.routing import Outcome, encode, error_of

SILENCE_SECONDS = 15.0  # three times what the service promises
NDJSON = {"Accept": "application/x-ndjson"}

log = logging.getLogger("pilotage.follower")


class FollowOptions(TypedDict, total=False):
    after: str | None  # the cursor to go on from
    silence: float  # seconds without a byte after which the stream counts as broken
    wait_for_service: bool  # if false, raise when the stream cannot be opened the first time
    on_break: Callable[[PilotageError], object]  # told of each broken stream and each failed try


class Subscription:
    """All that a follower decides: where to connect, from which cursor, and how long to pause."""

    def __init__(self, path: str, locator: Locator, **options: Unpack[FollowOptions]) -> None:
        self._path, self._locator, self.lookout = path, locator, locator.lookout
        self._began = time.monotonic()
        self._cursor = options.get("after")
        self._silence = options.get("silence", SILENCE_SECONDS)
        self._keep_trying = options.get("wait_for_service", True)
        self._on_break = options.get("on_break", self._log_break)
        self._pauses = pauses()
        self._unfinished_line: list[bytes] = []
        self._failure: PilotageError | None = None
        self.is_over = False  # only a subclass's stream has an end

    def request(self) -> Request:
        return Request("GET", self._path, {"after": self._cursor}, headers=NDJSON)

    def tries(self) -> Iterator[tuple[Endpoint, httpx.Request]]:
        """One round of the endpoints."""
        try:
            for endpoint in self._locator.endpoints():
                self._unfinished_line = []
                yield endpoint, encode(self.request(), endpoint, self._silence)
                if self.is_over:
                    return
        except Unavailable as error:
            self._note(error)

    def messages(self, chunk: bytes) -> Iterator[Any]:
        """The messages that this chunk completes. A line that a break cut short is never parsed."""
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            line, self._unfinished_line = b"".join([*self._unfinished_line, ending]), []
            if line.strip():
                message = json.loads(line)
                self._cursor = message["cursor"]
                self._heard()
                yield message
        self._unfinished_line.append(rest)

    def ended(self, endpoint: Endpoint, outcome: Outcome) -> None:
        """Note why a try ended, and raise if trying again cannot help."""
        self._locator.was_reached |= isinstance(outcome, httpx.Response)
        if self.is_over:
            return
        if isinstance(outcome, httpx.Response) and outcome.is_success:
            error: PilotageError = Unavailable(f"{endpoint.url} closed the stream")
        elif isinstance(outcome, httpx.ReadTimeout):
            error = Unavailable(f"{endpoint.url} was silent for {self._silence:g} s")
        else:
            error = error_of(outcome, endpoint)
        if error.status < 500 and error.status not in (408, 429):
            raise error
        self._note(error)

    def pause(self) -> float:
        """Seconds until the next round."""
        may_take_over = time.monotonic() < self._began + self._locator.takeover_seconds
        if self._failure and not (self._keep_trying or may_take_over):
            raise self._failure
        return next(self._pauses)

    def _heard(self) -> None:
        self._pauses, self._keep_trying, self._failure = pauses(), True, None
        self._locator.was_reached = True

    def _note(self, error: PilotageError) -> None:
        if self._keep_trying:
            self._on_break(error)
        self._failure = error

    def _log_break(self, error: PilotageError) -> None:
        level = logging.DEBUG if self._failure else logging.WARNING  # one warning an outage
        log.log(level, "%s; reconnecting", error)


def follow(subscription: Subscription, pool: Callable[[Endpoint], httpx.Client]) -> Generator[Any]:
    while True:
        for endpoint, request in subscription.tries():
            try:
                with subscription.lookout.waiting_for(endpoint) as wait:
                    request.extensions["trace"] = wait.trace
                    with closing(pool(endpoint).send(request, stream=True)) as response:
                        if response.is_success:
                            for chunk in response.iter_bytes():
                                wait.heard()
                                yield from subscription.messages(chunk)
                        else:
                            response.read()
                subscription.ended(endpoint, response)
            except httpx.RequestError as error:
                subscription.ended(endpoint, error)
        if subscription.is_over:
            return
        time.sleep(subscription.pause())


async def follow_async(
    subscription: Subscription, pool: Callable[[Endpoint], httpx.AsyncClient]
) -> AsyncGenerator[Any]:
    import asyncio  # slow to import, and of no use to the CLI

    while True:
        for endpoint, request in subscription.tries():
            try:
                with subscription.lookout.waiting_for(endpoint) as wait:
                    request.extensions["trace"] = wait.trace_async
                    async with aclosing(await pool(endpoint).send(request, stream=True)) as response:
                        if response.is_success:
                            async for chunk in response.aiter_bytes():
                                wait.heard()
                                for message in subscription.messages(chunk):
                                    yield message
                        else:
                            await response.aread()
                subscription.ended(endpoint, response)
            except httpx.RequestError as error:
                subscription.ended(endpoint, error)
        if subscription.is_over:
            return
        await asyncio.sleep(subscription.pause())
