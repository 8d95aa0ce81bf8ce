"""What `pilotage site` and `pilotage scheduler` share: one task, which runs until it is stopped."""

import asyncio
import signal
from collections.abc import Callable, Coroutine

from pilotage.cli.output import BAD_USAGE, fail
from pilotage.logs import start_logging
from pilotage.protocol.problems import Invalid
from pilotage.sdk.client import AsyncClient


def run_until_stopped(work: Callable[[AsyncClient], Coroutine[object, object, None]]) -> None:
    """SIGINT and SIGTERM end it, with status 0."""

    async def run() -> None:
        async with client:
            task = asyncio.create_task(work(client))
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
            await asyncio.wait([task])
            if not task.cancelled():
                task.result()

    try:
        client = AsyncClient()
    except Invalid as error:
        fail(str(error), BAD_USAGE)
    start_logging()
    asyncio.run(run())
