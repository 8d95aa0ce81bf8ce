"""An agent that runs nothing and says what a test tells it to, a site like it, and a scheduler's queue."""

import itertools
import json
import queue
import secrets
import threading
import time
from contextlib import contextmanager, suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from pilotage.protocol.channel import CHANNEL_PATH, PROTOCOL_VERSION
from tests.rig.api import ok
from tests.rig.workloads import NDJSON, messages


class ScriptedAgent:
    """Keywords replace those of its hello. While connected, it sends heartbeats by itself."""

    def __init__(self, api, host, **hello):
        self.api, self._socket = api, None
        self.hello = {"protocol": PROTOCOL_VERSION, "agent": secrets.token_hex(8), "host": host}
        self.hello |= {"cores": "0-1", "gpus": "", "memory": 1024, "attributes": {}, "attempts": [], **hello}
        self._numbers, self._sending = itertools.count(1), threading.Lock()
        self._acked, self._ack_arrived = 0, threading.Condition()
        self._runs = queue.Queue()

    def dial(self):
        """A connection on which nothing has been said."""
        url = self.api.url.replace("http", "ws", 1) + CHANNEL_PATH
        headers = {"Authorization": f"Bearer {self.api.token}"}
        return connect(url, additional_headers=headers, proxy=None)

    def connect(self, **hello):
        """The welcome or the refusal."""
        self._socket = self.dial().__enter__()
        self._socket.send(json.dumps(self.hello | hello))
        answer = json.loads(self._socket.recv(30))
        if "rank" in answer:
            self.rank = answer["rank"]
            listening = (self._socket, answer["heartbeat"] / 2)
            threading.Thread(target=self._listen, args=listening, daemon=True).start()
        return answer

    def disconnect(self):
        if self._socket:
            self._socket.close()

    def next_run(self):
        return self._runs.get(timeout=30)

    def report(self, **report):
        """Returns once the service has acknowledged it."""
        number = self._send(self._socket, report)
        with self._ack_arrived:
            assert self._ack_arrived.wait_for(lambda: self._acked >= number, 30), f"no ack of {report}"

    def start(self, key):
        self.report(steps=[{"key": key, "state": "running", "time": time.time()}])

    def finish(self, key, **result):
        times = {"started": time.time(), "ended": time.time()}
        self.report(results=[{"key": key, "outcome": "done", "exit_code": 0, **times, **result}])

    def _send(self, socket, report):
        with self._sending:
            socket.send(json.dumps({"number": (number := next(self._numbers)), **report}))
        return number

    def _listen(self, socket, heartbeat):
        with suppress(ConnectionClosed):
            while True:
                try:
                    orders = json.loads(socket.recv(heartbeat))
                except TimeoutError:
                    self._send(socket, {})
                    continue
                for run in orders.get("run", ()):
                    self._runs.put(run)
                with self._ack_arrived:
                    self._acked = orders.get("ack", self._acked)
                    self._ack_arrived.notify_all()


class ScriptedSite:
    """A site that submits nothing. The test starts its pilots' agents, with the token that `launch` gives."""

    def __init__(self, service, name, **config):
        self.name, self.api = name, service.as_role("site", name)
        ok(self.api.http.put(f"/v1/sites/{name}", json={"launcher": "scripted", **config}))

    @contextmanager
    def connected(self):
        """Each list of its duties."""
        with self.api.http.stream("GET", f"/v1/sites/{self.name}/duties", headers=NDJSON) as response:
            yield (message["duties"] for message in messages(response))

    def launch(self, pilot):
        token = ok(self.api.http.post(f"/v1/pilots/{pilot}/launch"))["token"]
        self.report(pilot, "submitted", job=f"job-{pilot}")
        return self.api.with_token(token)

    def report(self, pilot, state, **status):
        return ok(self.api.http.post(f"/v1/pilots/{pilot}/job", json={"state": state, **status}))


@contextmanager
def queue_of(api, scheduler):
    """The messages of a scheduler's queue."""
    with api.http.stream("GET", f"/v1/schedulers/{scheduler}/queue", headers=NDJSON) as response:
        yield messages(response)


def place(api, workload, unit, ranks, attempt=1):
    """The verdict on one placement."""
    placement = {"workload": workload.id, "unit": unit, "attempt": attempt, "ranks": str(ranks)}
    return ok(api.http.post("/v1/placements", json=[placement]))["placements"][0]
