"""Writes a queue stream for the scheduler."""

from itertools import count

from pilotage.scheduler import Scheduler

MATCHING = ("requirements", "rank", "attributes", "files", "input_bytes", "owner")


class Feed:
    """Each group is a workload of its own, unless told otherwise."""

    def __init__(self, ranks=None):
        self.scheduler, self.ids = Scheduler(ranks), count()

    def send(self, type="delta", **keys):
        self.scheduler.feed({"type": type, "seq": 0, "cursor": "", "follows": 0, **keys})

    def node(self, rank, cores=4, gpus=0, memory=1000, up=True, pilot=None, closes=None, values=(), **free):
        size = {"cores": cores, "gpus": gpus, "memory": memory}
        traits = {"pilot": pilot, "closes": closes, "values": values, "site": None}
        traits |= {"properties": free.pop("properties", []), "attributes": free.pop("attributes", {})}
        self.send(nodes=[{"rank": rank, "host": f"n{rank}", "up": up, **size, **traits}])
        self.free(rank, free.pop("free", cores), free.pop("free_gpus", gpus), memory, **free)

    def free(self, rank, cores, gpus=0, memory=1000, queue=0, busy_until=0):
        left = {"cores": cores, "gpus": gpus, "memory": memory, "queue": queue, "busy_until": busy_until}
        self.send(free=[{"rank": rank, **left}])

    def ready(self, units="0", avoid=None, workload=None, pilots=None, **needs):
        id = next(self.ids)
        terms = {key: needs.pop(key) for key in MATCHING if key in needs}
        needs = {"cores": 1, "gpus": 0, "memory": 0, "priority": 0, "runtime": None, "rerun": True} | needs
        needs = {"nodes": 1, "values": []} | needs
        workload = id if workload is None else workload
        group = {"id": id, "workload": workload, "attempt": 1, "needs": needs, "avoid": avoid, "units": units}
        self.send(ready=[group | {"pilots": pilots, "owner": "ada"} | terms])
        return id

    def one_pass(self, now=0):
        return [(placement["workload"], *placement["ranks"]) for placement in self.scheduler.propose(now)]

    def placed(self, now=0):
        placed = self.one_pass(now)
        while self.scheduler.is_behind:
            placed += self.one_pass(now)
        return placed

    def wait_out_patience(self):
        assert self.placed(0) == self.placed(6) == []
