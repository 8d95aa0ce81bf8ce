"""Holds back each result whose output is long until that output is in the blob store."""

import asyncio
import logging
from collections.abc import Callable

from pilotage.agent.attempt import Attempt
from pilotage.agent.calls import upload
from pilotage.agent.output import Capture
from pilotage.protocol.channel import Output, Result
from pilotage.protocol.problems import PilotageError
from pilotage.sdk.locator import Locator

log = logging.getLogger(__name__)

_AT_ONCE = 4


class Uploads:
    def __init__(self, locator: Locator, deliver: Callable[[Attempt, Result], None]) -> None:
        self._locator, self._deliver = locator, deliver
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._tasks: dict[Attempt, asyncio.Task[None]] = {}

    def __len__(self) -> int:
        return len(self._tasks)

    def add(self, attempt: Attempt) -> None:
        result, is_spooled = attempt.result(), False
        for stream, capture in attempt.captures.items():
            if capture.spool:
                is_spooled = True
            else:
                result[stream] = capture.inline()
        if is_spooled:
            task = self._tasks[attempt] = asyncio.create_task(self._upload_all(attempt, result))
            task.add_done_callback(lambda _: self._finish(attempt, result))
        else:
            self._deliver(attempt, result)

    def give_up(self, attempt: Attempt | None = None) -> None:
        """On one attempt's output, or on all. It stays on the node, and the result says where."""
        for each, task in self._tasks.items():
            if attempt in (None, each):
                task.cancel()

    async def _upload_all(self, attempt: Attempt, result: Result) -> None:
        async with self._turns:
            for stream, capture in attempt.captures.items():
                if capture.spool and not attempt.is_forgotten:
                    result[stream] = await self._upload(attempt, capture)

    async def _upload(self, attempt: Attempt, capture: Capture) -> Output:
        assert capture.spool
        try:
            return capture.uploaded(await upload(self._locator, attempt.key[0], capture.spool))
        except (PilotageError, OSError) as error:
            log.warning("cannot upload %s: %s", capture.spool, error)
            return capture.left_on_node()

    def _finish(self, attempt: Attempt, result: Result) -> None:
        del self._tasks[attempt]
        for stream, capture in attempt.captures.items():
            if stream not in result and not attempt.is_forgotten:
                result[stream] = capture.left_on_node()
        self._deliver(attempt, result)
