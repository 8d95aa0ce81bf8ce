"""A tour: an admin drains and excludes nodes, a scheduler follows, and the service is killed.

Then two agents run a workload, and one of their nodes is drained under it.
It runs a service of its own, in a temporary folder and on a free port, and leaves nothing behind.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pilotage import Client, ResourceView
from pilotage.protocol.problems import Unavailable

PILOTAGE = [sys.executable, "-m", "pilotage.cli"]


@contextmanager
def service(home: Path) -> Iterator[None]:
    """A ready service, which is ended with SIGKILL."""
    print("\n$ pilotage serve --listen 127.0.0.1:0 &", flush=True)
    log = home / "serve.log"
    with log.open("w") as output:
        process = subprocess.Popen([*PILOTAGE, "serve", "--listen", "127.0.0.1:0"], stderr=output)
    try:
        deadline = time.monotonic() + 60
        while not is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The service did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def agent(host: str) -> Iterator[None]:
    print(f"\n$ pilotage agent --host {host} --cores 2 &", flush=True)
    command = [*PILOTAGE, "agent", "--host", host, "--cores", "2"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def is_ready() -> bool:
    with Client() as client:
        try:
            client.node_summary()
        except Unavailable:
            return False
    return True


def admin(*arguments: str) -> None:
    print(f"\n$ pilotage {shlex.join(arguments)}", flush=True)
    subprocess.run([*PILOTAGE, *arguments], check=True)


class Scheduler:
    """Follows the stream on behalf of a job that needs 7 nodes with 4 GPUs each."""

    def __init__(self, client: Client) -> None:
        self.view = ResourceView()
        self.messages = client.acquire(on_break=lambda _: None)

    def hear(self) -> None:
        message = next(message for message in self.messages if message["type"] != "bookmark")
        self.view.apply(message)
        shown = {key: value for key, value in message.items() if key not in ("cursor", "resources")}
        if self.view.can_fit_now(nodes=7, gpus=4):
            verdict = "can start"
        else:
            verdict = "must wait" if self.view.can_ever_fit(nodes=7, gpus=4) else "can never run"
        print(f"  scheduler hears {json.dumps(shown)}\n  so its 7-node job {verdict}", flush=True)


def tour(home: Path, client: Client) -> None:
    scheduler = Scheduler(client)
    with service(home):
        admin("inventory", "declare", "node[1-8]", "--cores", "32", "--gpus", "4")
        admin("online", "node[1-8]")
        scheduler.hear()
        admin("drain", "node[2-3]", "bad fan")
        scheduler.hear()
        admin("exclude", "node[7-8]", "lent to physics")
        scheduler.hear()
    print(f"\n$ kill -9 %1    # the scheduler is at cursor {scheduler.view.cursor}")
    with service(home):
        admin("nodes")
        admin("include", "node[7-8]")
        scheduler.hear()
        admin("undrain", "node[2-3]")
        scheduler.hear()
        admin("history")
        print("\nNothing was lost, and the scheduler went on from its cursor.")
        with agent("worker1"), agent("worker2"):
            drain_under_a_workload(client)


def drain_under_a_workload(client: Client) -> None:
    admin("submit", "--name", "naps", "--array", "1-24", "--", "sleep", "0.5")
    naps = client.workload(client.workloads(name="naps")["workloads"][0]["id"])
    for progress in naps.watch(timeout=60, show=["running", "done"]):
        if busy := [unit["host"] for unit in progress["units"]]:
            break
    admin("drain", busy[0], "kernel update", "--wait")
    admin("nodes")
    admin("wait", "naps")
    hosts = Counter(unit["host"] for unit in naps.units())
    print(f"\n{busy[0]} finished the {hosts[busy[0]]} units that it had, and the rest ran elsewhere.")


def main() -> None:
    for name in [name for name in os.environ if name.startswith("PILOTAGE_")]:
        del os.environ[name]  # they may point to a real service
    with tempfile.TemporaryDirectory(prefix="pilotage-demo-") as home:
        os.environ["PILOTAGE_HOME"] = home
        with Client() as client:
            tour(Path(home), client)


if __name__ == "__main__":
    main()
