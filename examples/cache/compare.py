"""Runs studies.yaml on four real agents under three policies, and prints the bytes that they were sent.

It runs a service of its own, in a temporary folder and on a free port, and leaves nothing behind.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from pilotage import Client, formats

HERE = Path(__file__).resolve().parent
PILOTAGE = [sys.executable, "-m", "pilotage.cli"]
HOSTS = ["node1", "node2", "node3", "node4"]
RECORDINGS, RECORDING_BYTES, CACHE_SIZE = 8, 4 * 2**20, "8M"
POLICIES = {
    "cache-blind": {"pre_job_rank": "0", "post_job_rank": "0"},
    "default": {"pre_job_rank": "0", "post_job_rank": "CachedBytes"},
    "cache-first": {"pre_job_rank": "CachedBytes", "post_job_rank": "CachedBytes"},
}


class Relay:
    """Stands between the agents and the service, and counts the bytes that go to the agents."""

    def __init__(self, port: int | None) -> None:
        self.port, self.sent = port, 0

    async def serve(self, from_agent: asyncio.StreamReader, to_agent: asyncio.StreamWriter) -> None:
        from_service, to_service = await asyncio.open_connection("127.0.0.1", self.port)
        await asyncio.gather(self.pour(from_agent, to_service, 0), self.pour(from_service, to_agent, 1))

    async def pour(self, source: asyncio.StreamReader, target: asyncio.StreamWriter, weight: int) -> None:
        with suppress(OSError):
            while data := await source.read(2**20):
                self.sent += weight * len(data)
                target.write(data)
                await target.drain()
        target.close()


@contextmanager
def running(*arguments: str, **env: str) -> Iterator[None]:
    with subprocess.Popen(
        [*PILOTAGE, *arguments], env=os.environ | env, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield
        finally:
            process.terminate()


def wait_for(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"{what} did not start")
        time.sleep(0.05)


def compare(access: dict[str, str], relay: Relay, url: str) -> None:
    with ExitStack() as stack:
        client = stack.enter_context(Client())
        for host in HOSTS:
            agent = ["agent", "--host", host, "--cores", "2", "--gpus", "0", "--cache-size", CACHE_SIZE]
            stack.enter_context(running(*agent, PILOTAGE_URL=url, PILOTAGE_TOKEN=access["token"]))
        wait_for(lambda: all(node["online"] for node in client.nodes()), "An agent")
        Path("recordings").mkdir()
        print(f"{'POLICY':13}{'PRE-JOB RANK':14}{'POST-JOB RANK':15}SENT TO AGENTS")
        for name, ranks in POLICIES.items():
            for index in range(RECORDINGS):  # new contents, so that no policy gains from the one before
                Path(f"recordings/{index}").write_bytes(os.urandom(RECORDING_BYTES))
            client.set_ranks(**ranks)
            before = relay.sent
            if not client.submit(formats.read(HERE / "studies.yaml")).wait(timeout=120)["ok"]:
                sys.exit("The workload failed")
            sent = (relay.sent - before) / 2**20
            print(
                f"{name:13}{ranks['pre_job_rank']:14}{ranks['post_job_rank']:15}{sent:10.1f} MiB", flush=True
            )


async def relayed(access: dict[str, str]) -> None:
    relay = Relay(urlsplit(access["url"]).port)
    async with await asyncio.start_server(relay.serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await asyncio.to_thread(compare, access, relay, url)


def main() -> None:
    for name in [name for name in os.environ if name.startswith("PILOTAGE_")]:
        del os.environ[name]  # they may point to a real service
    with tempfile.TemporaryDirectory(prefix="pilotage-cache-") as home, chdir(home):
        os.environ["PILOTAGE_HOME"], access = home, Path(home, "access.json")
        with running("serve", "--listen", "127.0.0.1:0", "--inventory", str(HERE / "cluster.json")):
            wait_for(access.exists, "The service")
            asyncio.run(relayed(json.loads(access.read_text())))


if __name__ == "__main__":
    main()
