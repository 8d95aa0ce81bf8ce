"""`pilotage pmc`: the command line of pegasus-mpi-cluster (PMC), in front of a private service.

The *master* reads the DAG, submits it and keeps the logs. Each *host* is an agent that starts units
as PMC's workers would.
"""

import typer


def pmc(context: typer.Context) -> None:
    """Run a pegasus-mpi-cluster DAG, with its flags and output."""
    import os

    from pilotage.cli.pmc.options import parse
    from pilotage.cli.pmc.ranks import place_in

    place = place_in(os.environ)
    if not place.speaks_for_host:
        return
    options = parse(context.args)
    if place.rank:
        from pilotage.cli.pmc.host import join

        join(options, place)
    else:
        from pilotage.cli.pmc.hosts import Hosts

        with Hosts(options, place) as hosts:
            from pilotage.cli.pmc.master import lead

            lead(options, place, hosts)
