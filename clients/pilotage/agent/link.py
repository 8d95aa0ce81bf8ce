"""The agent's one connection to the service, made again whenever it breaks."""

import asyncio
import json
import logging
from collections.abc import Callable

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException

from pilotage.agent.runner import Runner
from pilotage.protocol.channel import CHANNEL_PATH, Hello, Welcome
from pilotage.protocol.problems import Conflict, PilotageError, Unavailable
from pilotage.sdk.locator import Endpoint, Locator
from pilotage.sdk.lookout import Wait
from pilotage.sdk.pauses import pauses

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT = 5.0
_WELCOME_TIMEOUT = 30.0
_SILENT_HEARTBEATS = 3
_SHORTEST_SILENCE = 3.0
_TOKEN_REFUSALS = {401: "does not know this token", 403: "needs a token with the role agent or admin"}
_BREAKS = (OSError, WebSocketException, json.JSONDecodeError)

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Link:
    def __init__(self, locator: Locator, runner: Runner, hello: Callable[[], Hello]) -> None:
        self._locator, self._runner, self._hello = locator, runner, hello
        self.was_welcomed = False
        self.trouble = "the service does not answer"  # the latest
        self._pauses = pauses()
        self._has_sent = self._has_heard = False

    async def keep_up(self) -> None:
        """Returns once a goodbye was heard, or its pilot has ended. Raises a final refusal."""
        complaint = None
        while not self.is_over:
            try:
                await self._try_each_endpoint()
                complaint = None
            except Unavailable as error:
                self.trouble = str(error)
                if complaint != (complaint := str(error)):
                    log.warning("%s; trying again", complaint)
            await asyncio.sleep(next(self._pauses))

    @property
    def is_over(self) -> bool:
        return self._runner.outbox.goodbye_was_heard or self._runner.is_abandoned

    async def _try_each_endpoint(self) -> None:
        failure = Unavailable("the service does not answer")
        for endpoint in self._locator.endpoints():
            try:
                with self._locator.lookout.waiting_for(endpoint) as wait:
                    return await self._visit(endpoint, wait)
            except InvalidStatus as error:
                status = error.response.status_code
                if status in _TOKEN_REFUSALS:
                    raise PilotageError.of(status, f"{endpoint.url} {_TOKEN_REFUSALS[status]}") from None
                failure = Unavailable(f"{endpoint.url} answers with HTTP {status}")
            except _BREAKS as error:
                failure = Unavailable(f"cannot reach {endpoint.url}: {str(error) or 'no answer'}")
        raise failure

    async def _visit(self, endpoint: Endpoint, wait: Wait) -> None:
        socket = await connect(
            "ws" + endpoint.url.removeprefix("http") + CHANNEL_PATH,
            additional_headers=endpoint.headers,
            ssl=endpoint.ssl_context(),
            proxy=endpoint.may_use_proxy or None,
            open_timeout=_CONNECT_TIMEOUT,
            compression=None,
            ping_interval=None,
            max_size=None,
        )
        try:
            wait.uses(socket, socket.transport.get_extra_info("socket"))
            welcome = await self._greet(socket)
            log.info(
                "connected to %s as rank %d, with cores %s", endpoint.url, welcome["rank"], welcome["cores"]
            )
            self.was_welcomed, self._pauses = True, pauses()
            self._runner.on_welcome(welcome)
            await self._converse(socket, welcome["heartbeat"], wait)
        finally:
            self._runner.on_disconnect()
            socket.transport.abort()  # a closing handshake would wait for a service that may be silent

    async def _greet(self, socket: ClientConnection) -> Welcome:
        async with asyncio.timeout(_WELCOME_TIMEOUT):
            await socket.send(_encode(self._hello()))
            answer = json.loads(await socket.recv())
        if "refused" in answer:
            raise (Unavailable if answer["retry"] else Conflict)(f"the service refuses: {answer['refused']}")
        welcome: Welcome = answer
        return welcome

    async def _converse(self, socket: ClientConnection, heartbeat: float, wait: Wait) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._listen(socket, wait))
                tasks.create_task(self._speak(socket))
                tasks.create_task(self._keep_time(heartbeat))
        except* _BREAKS as errors:
            if not self.is_over:
                log.warning("lost the service: %s", errors.exceptions[0])

    async def _listen(self, socket: ClientConnection, wait: Wait) -> None:
        while True:
            self._runner.follow(json.loads(await socket.recv()))
            self._has_heard = True
            wait.heard()

    async def _speak(self, socket: ClientConnection) -> None:
        """Nothing follows a goodbye: a pilot's token ends with it, and a refusal would overtake the ack."""
        while True:
            await self._runner.report_is_due.wait()
            await socket.send(_encode(report := self._runner.report()))
            self._has_sent = True
            if "goodbye" in report:
                return

    async def _keep_time(self, heartbeat: float) -> None:
        """Counts turns, not the clock, so that a pause of this process is not the service's silence."""
        silence, turn = 0.0, heartbeat / 2
        while silence < max(_SILENT_HEARTBEATS * heartbeat, _SHORTEST_SILENCE):
            self._has_sent = self._has_heard = False
            await asyncio.sleep(turn)
            silence = 0.0 if self._has_heard else silence + turn
            if not self._has_sent:
                self._runner.report_is_due.set()
        raise TimeoutError(f"it was silent for {silence:g} s")
