"""`pilotage inventory`: the declared nodes. No command drops a host unless told to `--replace`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from pilotage.cli.common import AsJson, Full, connect
from pilotage.cli.output import BAD_USAGE, REFUSED, Cell, fail, print_json, print_table, say
from pilotage.protocol.limits import MAX_DEVICES
from pilotage.protocol.text import clipped, counted, quoted

if TYPE_CHECKING:
    from pilotage.protocol.resources import R, Resources
    from pilotage.sdk.client import Client

Replace = Annotated[bool, typer.Option("--replace", help="Remove the declared hosts that are not named.")]

app = typer.Typer()


@app.callback(invoke_without_command=True)
def inventory(context: typer.Context, full: Full = False, as_json: AsJson = False) -> None:
    """Show, load or declare the cluster's nodes."""
    if context.invoked_subcommand is None:
        show(full, as_json)
    elif full or as_json:
        fail(f"put options after {quoted(context.invoked_subcommand)}", BAD_USAGE)


@app.command()
def show(full: Full = False, as_json: AsJson = False) -> None:
    """Show the declared nodes (the default). With --json, as an R that `load` reads."""
    from pilotage.protocol import hostlist
    from pilotage.protocol.resources import Resources

    with connect() as client:
        document = client.inventory()
    if as_json:
        print_json(document)
        return
    declared = Resources.decode(document)
    hosts_of = declared.hosts.__getitem__
    rows: list[list[Cell]] = [
        [len(ranks), len(kind.cores), len(kind.gpus), str(ranks), hostlist.summarise(map(hosts_of, ranks))]
        for kind, ranks in declared.hardware.items()
    ]
    empty = "No nodes are declared. Try: pilotage inventory declare 'node[1-64]' --cores 32"
    print_table(["NODES", "CORES EACH", "GPUS EACH", "RANKS", "HOSTS"], rows, empty=empty, full=full)
    if declared.properties:
        say("")
        rows = [[name, hostlist.summarise(map(hosts_of, ids))] for name, ids in declared.properties.items()]
        print_table(["PROPERTY", "HOSTS"], rows, empty="", full=full)


@app.command()
def load(
    file: Annotated[typer.FileBinaryRead, typer.Argument(metavar="FILE", help="- is standard input.")],
    replace: Replace = False,
    as_json: AsJson = False,
) -> None:
    """Make the nodes of a Flux R file (RFC 20) the declared ones."""
    from pilotage.cli.declaring import read_r
    from pilotage.protocol import hostlist

    try:
        document, resources = read_r(file.read())
    except ValueError as error:
        fail(f"{file.name} is not a valid R: {error}", BAD_USAGE)

    def change(before: "Resources") -> tuple["R", "Resources"]:
        if not replace and (dropped := set(before.hosts.values()) - set(resources.hosts.values())):
            fail(
                f"{file.name} leaves out {counted(len(dropped), 'declared host')} "
                f"({clipped(hostlist.summarise(dropped))}); add --replace to remove what it leaves out",
                REFUSED,
            )
        return document, resources

    with connect() as client:
        _update(client, change, as_json)


@app.command()
def declare(
    hosts: Annotated[str, typer.Argument(metavar="HOSTS", help="A hostlist such as 'node[1-64]'.")],
    cores: Annotated[int, typer.Option(min=1, max=MAX_DEVICES, metavar="N", help="Cores of each node.")],
    gpus: Annotated[int, typer.Option(min=0, max=MAX_DEVICES, metavar="N", help="GPUs of each node.")] = 0,
    properties: Annotated[
        list[str] | None, typer.Option("--property", metavar="NAME", help="Give them this. Repeatable.")
    ] = None,
    replace: Replace = False,
    as_json: AsJson = False,
) -> None:
    """Add hosts to the declared nodes, or change their size."""
    from pilotage.cli.declaring import with_hosts
    from pilotage.protocol import hostlist
    from pilotage.protocol.idset import IdSet

    def change(before: "Resources") -> tuple["R", "Resources"]:
        if before.scheduling is not None and not replace:
            fail("the inventory has a 'scheduling' key that would go stale; load a new R file", REFUSED)
        groups = client.node_summary()["groups"]  # undeclared nodes have ranks too
        free_rank = max((IdSet.parse(group["ranks"]).max() + 1 for group in groups), default=0)
        try:
            names = hostlist.expand(hosts)
            resources = with_hosts(before, names, cores, gpus, properties or [], free_rank, replace)
        except ValueError as error:
            fail(str(error), BAD_USAGE)
        return resources.encode(), resources

    with connect() as client:
        _update(client, change, as_json)


def _update(
    client: "Client", change: Callable[["Resources"], tuple["R", "Resources"]], as_json: bool
) -> None:
    from pilotage.protocol import hostlist
    from pilotage.protocol.problems import Invalid
    from pilotage.protocol.resources import Resources

    before = after = Resources()

    def changed(document: "R") -> "R":
        nonlocal before, after
        document, after = change(before := Resources.decode(document))
        return document

    try:
        reply = client.update_inventory(changed)
    except Invalid as error:
        fail(str(error), BAD_USAGE)
    if as_json:
        print_json(reply)
        return
    old, new = set(before.hosts.values()), set(after.hosts.values())
    unchanged = "" if reply["changed"] else " No node changed."
    say(f"The inventory has {counted(len(after.hosts), 'node')}.{unchanged}")
    if removed := old - new:
        say(f"Removed {clipped(hostlist.summarise(removed))}")
    if added := new - old:
        say(f"Added {clipped(hostlist.summarise(added))}")
        say("A node is offline until its agent connects, or `pilotage online` reports it.")
