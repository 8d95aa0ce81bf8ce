"""The core on a bench: commands as plain calls, with a store that is a dict."""

from pilotage.protocol import hostlist
from pilotage.protocol.idset import IdSet
from pilotage_service.core import inventory
from pilotage_service.core.restore import restore
from pilotage_service.core.rows import Rows, TokenRow

ADMIN = TokenRow("", "admin", "admin", 0.0, False)


def document(hosts, cores="0-3", ranks=None, gpus="", properties=None):
    names = hostlist.expand(hosts)
    entry = {"rank": str(IdSet(ranks or range(len(names)))), "children": {"core": cores, "gpu": gpus}}
    execution = {"R_lite": [entry], "nodelist": [hosts], "properties": properties or {}}
    return {"version": 1, "execution": execution}


class Bench:
    def __init__(self):
        self.stored = Rows()
        self.terms = 0
        self.now = 0.0
        self.restart()

    def restart(self):
        """Drops all that was not committed."""
        self.terms += 1
        self.state = restore(self.stored, f"term{self.terms}", self.now)
        self.commit()

    def commit(self):
        out = self.state.take_output()
        for table, changes in vars(out).items():
            rows = getattr(self.stored, table)
            for key, row in changes.items():
                if row is None:
                    rows.pop(key, None)
                else:
                    rows[key] = row
        return out

    def call(self, command, *args, **options):
        self.state.now = self.now
        return command(self.state, *args, **options)

    def declare(self, *args, **options):
        return self.call(inventory.declare, "admin", inventory.read(document(*args, **options)))
