"""`pilotage acquire`: the stream that schedulers follow."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from pilotage.cli.common import connect
from pilotage.cli.output import say
from pilotage.protocol.text import clipped, counted

if TYPE_CHECKING:
    from pilotage.protocol.acquire import Delta, Snapshot
    from pilotage.sdk.view import ResourceView


def acquire(
    after: Annotated[
        str | None, typer.Option(metavar="CURSOR", help="Go on from this cursor. Implies --json.")
    ] = None,
    count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Exit after N snapshots and deltas.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each message as a line of JSON.")] = False,
) -> None:
    """Follow resource.acquire, as a scheduler does."""
    from pilotage.sdk.view import ResourceView

    view, seen = ResourceView(), 0
    with connect() as client:
        for message in client.acquire(after=after, wait_for_service=False):
            if as_json or after:  # without a snapshot, there are no host names to show
                print(json.dumps(message, separators=(",", ":")), flush=True)
            elif message["type"] != "bookmark":
                say(_fold_and_describe(view, message))
            seen += message["type"] != "bookmark"
            if seen == count:
                return


def _fold_and_describe(view: "ResourceView", message: "Snapshot | Delta") -> str:
    from pilotage.protocol import hostlist
    from pilotage.protocol.idset import IdSet

    def hosts(ranks: object) -> str:
        names = (leaving.get(rank) or view.hosts[rank] for rank in IdSet.parse(str(ranks)))
        return clipped(hostlist.summarise(names), 60)

    gone = IdSet.parse(message.get("shrink", "") if message["type"] == "delta" else "")
    leaving = {rank: view.hosts[rank] for rank in gone}
    view.apply(message)
    if message["type"] == "snapshot":
        parts, keys = [counted(len(view.ranks), "node")], ["exclude", "up", "down"]
    else:
        parts, keys = [], ["include", "exclude", "up", "down", "shrink"]
        if "grow" in message:
            parts.append(f"grow {clipped(','.join(message['grow']['execution']['nodelist']), 60)}")
        parts += [f"add {name} to {hosts(ids)}" for name, ids in message.get("property-add", {}).items()]
        parts += [f"remove {name} from {hosts(i)}" for name, i in message.get("property-remove", {}).items()]
        parts += [f"expires {hosts(ranks)}" for ranks in message.get("expires", {})]
    parts += [f"{key} {hosts(ranks)}" for key in keys if (ranks := message.get(key))]
    return f"{message['seq']:>6}  {message['type']:<8}  {'; '.join(parts)}"
