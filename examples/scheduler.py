"""An outside scheduler: the shortest unit first, on the node with the most free cores.

    python examples/scheduler.py [NAME]

It places the workloads that say `scheduler: NAME`. The default is `shortest-first`.
"""

import math
import sys
import time
from collections.abc import Iterator
from itertools import islice

from pilotage import Client
from pilotage.protocol.problems import Unavailable
from pilotage.protocol.queue import Placement
from pilotage.scheduler import Group, QueueView, teams

MOST_AT_ONCE = 1000


def urgency(group: Group) -> tuple[float, ...]:
    return -group.needs.priority, group.needs.runtime or math.inf, group.workload, group.units.min()


def decide(view: QueueView) -> Iterator[Placement]:
    """The whole policy. `take` counts each placement at once, so no room is given twice."""
    now = time.time()
    for group in sorted(view.groups.values(), key=urgency):
        usable = [node for node in view.nodes.values() if group.needs.may_use(node.traits, now)]
        while group.units:
            roomy = [node for node in usable if node.has_room(group.needs) and view.matches(group, node, now)]
            roomy.sort(key=lambda node: (node.rank == group.avoid, -node.cores))
            if not (team := next(teams(roomy, group.needs.nodes), None)):
                break
            yield view.take(group, team, now)


def schedule(client: Client, name: str) -> None:
    view, answered = QueueView(), 0
    for message in client.queue(name):  # reconnects by itself
        view.apply(message)
        if message["type"] == "snapshot":
            answered = 0  # `seq` starts afresh when the service does
        if view.seq < answered:
            continue  # the stream has yet to show what came of the last placements
        if placements := list(islice(decide(view), MOST_AT_ONCE)):
            verdicts = client.place(placements)
            answered = verdicts["seq"]
            for placement, verdict in zip(placements, verdicts["placements"], strict=True):
                outcome = verdict["reason"] or f"placed on rank {placement['ranks'][0]}"
                print(f"workload {placement['workload']}, unit {placement['unit']}: {outcome}", flush=True)


if __name__ == "__main__":
    with Client() as client:
        while True:
            try:
                schedule(client, sys.argv[1] if len(sys.argv) > 1 else "shortest-first")
            except Unavailable as error:  # nobody knows which placements were made, so start again
                print(error, file=sys.stderr)
