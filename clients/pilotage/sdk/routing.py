"""Takes a call's requests to whichever endpoint answers, and turns refusals into errors. No I/O."""

import logging
import os
import time
from collections.abc import Callable, Generator
from typing import Any, TypeVar
from urllib.parse import urlencode

import httpx
from pydantic_core import PydanticSerializationError, to_json

from pilotage.protocol.problems import Invalid, PilotageError, Unavailable
from pilotage.protocol.text import clipped
from pilotage.sdk.calls import Pause, Request, Steps, given
from pilotage.sdk.locator import Endpoint, Locator
from pilotage.sdk.pauses import CONNECT_SECONDS, IDLE_SECONDS, pauses

T = TypeVar("T")
Outcome = httpx.Response | httpx.RequestError
Exchanges = Generator[tuple[Endpoint, httpx.Request] | Pause, Outcome | None, T]

_LONGEST_TAKEOVER_PAUSE = 0.5

log = logging.getLogger("pilotage.client")


class NeverReached(Unavailable):
    """No service ever took a request of this client, so there may be none to wait for."""


def persist(request: Callable[[], Request], deadline: float) -> Steps[httpx.Response]:
    """Sends a repeatable request until it is answered, so that a restart or a failover only delays it."""
    between, level = pauses(), logging.WARNING
    while True:
        try:
            response: httpx.Response = yield request()
            return response
        except Unavailable as error:
            if isinstance(error, NeverReached) or (left := deadline - time.monotonic()) <= 0:
                raise
            log.log(level, "%s; trying again", error)
        level = logging.DEBUG  # one warning an outage
        yield Pause(min(next(between), left))


def routed(steps: Steps[T], locator: Locator, timeout: float) -> Exchanges[T]:
    """Yields what to send where, and is sent what came of it. A refusal is raised inside `steps`."""
    try:
        request = next(steps)
        while True:
            try:
                if isinstance(request, Pause):
                    response = yield request
                else:
                    response = yield from _deliver(request, locator, timeout)
            except Unavailable as error:
                request = steps.throw(error if locator.was_reached else NeverReached(str(error)))
            except PilotageError as error:
                request = steps.throw(error)
            else:
                request = steps.send(response)
    except StopIteration as stop:
        result: T = stop.value
        return result


def _deliver(request: Request, locator: Locator, timeout: float) -> Exchanges[httpx.Response]:
    """Outlasts a takeover. What must not be repeated is sent only once the leader has been found."""
    if not request.repeatable:
        if locator.has_standby:
            yield from _deliver(Request("GET", "/readyz"), locator, timeout)
        return (yield from _try_each(request, locator, timeout))
    between, first_failure = pauses(), None
    while True:
        try:
            return (yield from _try_each(request, locator, timeout))
        except Unavailable:
            first_failure = first_failure or time.monotonic()
            if time.monotonic() - first_failure >= min(locator.takeover_seconds, request.timeout or timeout):
                raise
        yield Pause(min(next(between), _LONGEST_TAKEOVER_PAUSE))


def _try_each(request: Request, locator: Locator, timeout: float) -> Exchanges[httpx.Response]:
    failures = []
    for endpoint in locator.endpoints():
        outcome = yield endpoint, encode(request, endpoint, timeout)
        assert outcome is not None
        was_sent = not isinstance(outcome, httpx.ConnectError | httpx.ConnectTimeout)
        locator.was_reached |= was_sent
        if isinstance(outcome, httpx.Response) and outcome.is_success:
            return outcome
        error = error_of(outcome, endpoint)
        if not isinstance(error, Unavailable):
            raise error
        failures.append(str(error))
        if was_sent and not request.repeatable:  # even after a 503, it may have been stored
            break
    raise Unavailable("; ".join(failures))


def encode(request: Request, endpoint: Endpoint, timeout: float) -> httpx.Request:
    query = urlencode(given(**request.query), doseq=True, errors="backslashreplace")
    headers, content = {**endpoint.headers, **request.headers}, None
    if request.body is not None:
        headers["Content-Type"] = "application/json"
        content = _as_json(request.body)
    timeout = request.timeout or timeout
    limits = httpx.Timeout(timeout + request.extra_seconds, connect=min(timeout, CONNECT_SECONDS))
    url = f"{endpoint.url}{request.path}?{query}".removesuffix("?")
    try:
        return httpx.Request(
            request.method, url, headers=headers, content=content, extensions={"timeout": limits.as_dict()}
        )
    except httpx.InvalidURL as error:
        raise Invalid(f"cannot request {clipped(url)}: {error}") from None


def _as_json(body: object) -> bytes:
    try:
        return to_json(body, fallback=os.fspath)  # four times as fast as `json`, on a big workload
    except PydanticSerializationError as error:
        raise Invalid(f"a request may hold only text, numbers, paths, lists and dicts: {error}") from None


def error_of(outcome: Outcome, endpoint: Endpoint) -> PilotageError:
    """What a failed exchange means. `Unavailable` says that another try may work."""
    if isinstance(outcome, httpx.TimeoutException):
        return Unavailable(f"{endpoint.url} did not answer in time")
    if isinstance(outcome, httpx.RequestError):
        return Unavailable(f"cannot reach {endpoint.url}: {str(outcome) or 'the connection broke'}")
    otherwise = f"{endpoint.url} answered {outcome.status_code} {outcome.reason_phrase}"
    return PilotageError.of_reply(outcome.status_code, outcome.content, otherwise)


def pool_options(endpoint: Endpoint) -> dict[str, Any]:
    """The arguments of an httpx client for one endpoint."""
    return {
        "verify": endpoint.ssl_context() or False,  # without TLS, spare the loading of a CA bundle
        "trust_env": endpoint.may_use_proxy,
        "limits": httpx.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS),
    }
