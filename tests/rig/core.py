"""The core on a bench: commands as plain calls, with a store that is a dict."""

from dataclasses import replace

from pilotage.protocol import hostlist
from pilotage.protocol.idset import IdSet
from pilotage_service.core import cycle
from pilotage_service.core.nodes import agents, inventory, reports
from pilotage_service.core.restore import restore
from pilotage_service.core.rows import Rows, TokenRow
from pilotage_service.core.units import submission
from pilotage_service.engine.hosted import host_scheduler

ADMIN = TokenRow("", "admin", "admin", 0.0, False)
LOST_AFTER = 40.0


def document(hosts, cores="0-3", ranks=None, gpus="", properties=None):
    names = hostlist.expand(hosts)
    entry = {"rank": str(IdSet(ranks or range(len(names)))), "children": {"core": cores, "gpu": gpus}}
    execution = {"R_lite": [entry], "nodelist": [hosts], "properties": properties or {}}
    return {"version": 1, "execution": execution}


def hello(host, cores=2, gpus=0, memory=1000, agent=None, attempts=()):
    offer = {"cores": str(IdSet(range(cores))), "gpus": str(IdSet(range(gpus))), "memory": memory}
    return {
        "protocol": 1,
        "agent": agent or host,
        "host": host,
        "attributes": {},
        "attempts": attempts,
        **offer,
    }


def pilot_token(pilot):
    return TokenRow("", pilot.token_name, "agent", 0.0, False)


def finished(slices):
    """What a command that works in slices returns."""
    try:
        while True:
            next(slices)
    except StopIteration as stop:
        return stop.value


class Bench:
    def __init__(self):
        self.stored = Rows()
        self.terms = 0
        self.now = 0.0
        self.restart()

    def restart(self):
        """Drops all that was not committed."""
        self.terms += 1
        for id, row in self.stored.workloads.items():  # as the store sweeps unfinished submissions away
            for rows in (self.stored.units, self.stored.descriptions):
                for key in [key for key in rows if key[0] == id and key[1] >= row.size]:
                    del rows[key]
        self.state = self.restored()
        self.hosted = None
        self.commit()
        self.hosted = host_scheduler(self.state)

    def restored(self):
        """A new state, from only those rows that the store loads."""
        stored = self.stored
        active = {id: row for id, row in stored.workloads.items() if row.state == "active"}
        descriptions = {key: row for key, row in stored.descriptions.items() if key[0] in active}
        units = {
            key: row
            for key, row in stored.units.items()
            if key[0] in active and (row.attempts or row.pilot or row.state == "canceled")
        }
        rows = replace(stored, workloads=active, descriptions=descriptions, units=units)
        return restore(rows, f"term{self.terms}", self.now)

    def commit(self):
        """Returns the rows. `batch` has what may then be sent."""
        self.batch = self.call(cycle.close_batch, self.hosted)
        for table, changes in vars(self.batch.rows).items():
            rows = getattr(self.stored, table)
            for key, row in changes.items():
                if row is None:
                    rows.pop(key, None)
                else:
                    rows[key] = row
        return self.batch.rows

    def call(self, command, *args, **options):
        self.state.now = self.now
        return command(self.state, *args, **options)

    def declare(self, *args, **options):
        return self.call(inventory.declare, "admin", inventory.read(document(*args, **options)))

    def join(self, host, token=ADMIN, **offer):
        return self.call(agents.greet, token, hello(host, **offer), LOST_AFTER)[0]

    def submit(self, *units, **keys):
        """Units need no `command`."""
        spec = {"units": [{"command": "true", **unit} for unit in units], **keys}
        reply = finished(self.call(submission.submit, "admin", {**spec, "units": list(spec["units"])}))
        self.commit()
        return self.state.workloads[reply["id"]]

    def end(self, unit, outcome="done", **result):
        """Reports the result of a unit that has been placed."""
        result |= {"key": unit.key, "outcome": outcome, "started": self.now, "ended": self.now}
        self.call(reports.receive, unit.agent, unit.agent.channel, {"number": 1, "results": [result]})
        self.commit()
