"""`pilotage scheduler`: the built-in scheduler, as a client of the service."""

from typing import Annotated

import typer

from pilotage.cli.matchmaking import PostJobRank, PreJobRank, checked_ranks


def scheduler(
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="Place the workloads whose `scheduler` is NAME.")
    ] = "builtin",
    pre_job_rank: PreJobRank = None,
    post_job_rank: PostJobRank = None,
) -> None:
    """Run the built-in scheduler outside the service, until stopped. A rank replaces the service's."""
    from pilotage.cli.daemon import run_until_stopped
    from pilotage.sdk.scheduler_loop import SchedulerLoop

    ranks = checked_ranks(pre_job_rank, post_job_rank)
    run_until_stopped(lambda client: SchedulerLoop(client, name, ranks).run())
