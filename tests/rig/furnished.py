"""Puts one of everything into a service, so that calls get past their 404s."""

import hashlib
import re
from base64 import b64encode
from types import SimpleNamespace

from tests.rig.api import inventory, ok
from tests.rig.scripted import ScriptedAgent, ScriptedSite
from tests.rig.workloads import submit, unit


def file(path, data, inline=True):
    described = {"path": path, "hash": hashlib.sha256(data).hexdigest(), "size": len(data)}
    return described | ({"data": b64encode(data).decode()} if inline else {})


def furnish(service):
    """The workload and the pilot are a user's. The unit `done` has ended, and `ready` never starts."""
    service.load(inventory("n[0-3]", "0-3"))
    service.do("drain", "n1", reason="a bad fan")
    owner, site = service.as_role("user", "owner"), ScriptedSite(service, "hpc")
    pilot = ok(owner.http.post("/v1/pilots", json={"site": "hpc"}))["id"]
    agent = ScriptedAgent(service.as_role("agent", "nodes"), "worker")
    agent.connect()
    workload = submit(owner, unit("done", outputs=["result"]), unit("ready", cores=999), open=True)
    output = file("result", b"42")
    agent.finish(agent.next_run()["key"], outputs=[output], stdout={"data": output["data"]})

    def parameters(path):
        """Real values for those of a route's path."""
        ids = {"workloads": workload.id, "pilots": pilot, "agents": agent.hello["agent"]}
        names = {"workloads": "done", "sites": "hpc", "schedulers": "builtin", "tokens": "nobody"}
        kind = next((step for step in path.split("/") if step in ids | names), None)
        known = {"id": ids.get(kind), "name": names.get(kind), "hash": output["hash"], "path": "result"}
        return {name: str(known.get(name) or 1) for name in re.findall(r"{(\w+)", path)}

    def filled(path):
        return re.sub(r"{(\w+).*?}", lambda found: parameters(path)[found[1]], path)

    return SimpleNamespace(
        owner=owner, site=site, agent=agent, workload=workload, parameters=parameters, filled=filled
    )
