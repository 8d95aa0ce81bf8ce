"""`pilotage scheduler`: the built-in scheduler, as a client of the service."""

from typing import Annotated

import typer

from pilotage.cli.matchmaking import PostJobRank, PreJobRank, checked_ranks
from pilotage.cli.output import BAD_USAGE, fail
from pilotage.protocol.problems import Invalid


def scheduler(
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="Place the workloads whose `scheduler` is NAME.")
    ] = "builtin",
    pre_job_rank: PreJobRank = None,
    post_job_rank: PostJobRank = None,
) -> None:
    """Run the built-in scheduler outside the service, until stopped. A rank replaces the service's."""
    import asyncio
    import signal

    from pilotage.logs import start_logging
    from pilotage.sdk.client import AsyncClient
    from pilotage.sdk.scheduler_loop import SchedulerLoop

    ranks = checked_ranks(pre_job_rank, post_job_rank)

    async def run() -> None:
        async with client:
            task = asyncio.create_task(SchedulerLoop(client, name, ranks).run())
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
            await asyncio.wait([task])
            if not task.cancelled():
                task.result()

    start_logging()
    try:
        client = AsyncClient()
    except Invalid as error:
        fail(str(error), BAD_USAGE)
    asyncio.run(run())
