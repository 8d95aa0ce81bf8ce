"""Agents that speak the real protocol over real sockets, and only pretend to run their units."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress

from pydantic_core import from_json, to_json
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from pilotage.agent.outbox import Outbox
from pilotage.agent.slots import Slots, Ticket
from pilotage.protocol.channel import CHANNEL_PATH, PROTOCOL_VERSION, Key
from pilotage.sdk.pauses import pauses
from tests.rig.service import Service

TICK = 0.03  # as a real agent's


class SimulatedAgent:
    """Each unit takes `seconds`. Its slots and outbox are the real ones."""

    def __init__(self, service: Service, host: str, cores: int, seconds: float = 0) -> None:
        self._service, self._seconds = service, seconds
        self._hello = {"protocol": PROTOCOL_VERSION, "agent": secrets.token_hex(8), "host": host}
        self._hello |= {"cores": f"0-{cores - 1}", "gpus": "", "memory": 2**16, "attributes": {}}
        self._outbox, self._has_news = Outbox(), asyncio.Event()
        self._slots = Slots(2**16)
        self._slots.use(range(cores), ())
        self._running: set[Key] = set()
        self.is_connected = False
        self.busy_seconds = 0.0

    async def run(self) -> None:
        url = self._service.url.replace("http", "ws") + CHANNEL_PATH
        headers = {"Authorization": f"Bearer {self._service.token}"}
        waits = pauses()
        while True:
            with suppress(OSError, WebSocketException, ExceptionGroup):
                async with connect(
                    url, additional_headers=headers, compression=None, ping_interval=None, proxy=None
                ) as socket:
                    await self._converse(socket)
            if self.is_connected:
                self.is_connected, waits = False, pauses()
            await asyncio.sleep(next(waits))

    async def _converse(self, socket: ClientConnection) -> None:
        held = [*self._running, *(result["key"] for result in self._outbox.results())]
        await socket.send(to_json(self._hello | {"attempts": held}))
        welcome = from_json(await socket.recv())
        if "refused" not in welcome:
            self.is_connected = True
            self._slots.remove()
            self._outbox.start_over(set(map(tuple, welcome["forget"])))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._listen(socket))
                tasks.create_task(self._speak(socket, welcome["heartbeat"] / 2))

    async def _listen(self, socket: ClientConnection) -> None:
        while True:
            orders = from_json(await socket.recv())
            if "ack" in orders:
                self._outbox.acknowledge(orders["ack"])
            now = time.time()
            for run in orders.get("run", ()):
                self._slots.add(Ticket(run | {"key": tuple(run["key"])}, {}, now))
            self._start_what_fits()

    def _start_what_fits(self) -> None:
        now = time.time()
        if tickets := list(iter(lambda: self._slots.take(now), None)):
            self._running.update(ticket.run["key"] for ticket in tickets)
            asyncio.get_running_loop().call_later(self._seconds, self._finish, tickets)
            self._has_news.set()  # so that it ticks

    def _finish(self, tickets: list[Ticket]) -> None:
        now = time.time()
        self.busy_seconds += len(tickets) * self._seconds
        for ticket in tickets:
            key = ticket.run["key"]
            self._running.remove(key)
            self._slots.release(ticket, now)
            self._outbox.add_result(
                {"key": key, "outcome": "done", "started": ticket.started, "ended": now, "exit_code": 0}
            )
        self._start_what_fits()
        self._has_news.set()

    async def _speak(self, socket: ClientConnection, heartbeat: float) -> None:
        spoke = 0.0
        while True:
            now = time.time()
            self._outbox.returned += [ticket.run["key"] for ticket in self._slots.remove_overdue(now)]
            appetite = self._slots.appetite(now)
            if self._outbox.has_news or appetite != self._outbox.asked_queue or now >= spoke + heartbeat:
                spoke = now
                await socket.send(to_json(self._outbox.report(appetite)))
            if not self._outbox.has_news:
                self._has_news.clear()
                pause = TICK if appetite or self._running else heartbeat
                timer = asyncio.get_running_loop().call_later(pause, self._has_news.set)
                await self._has_news.wait()
                timer.cancel()


@asynccontextmanager
async def running(jobs: Iterable[Coroutine[None, None, None]]) -> AsyncIterator[None]:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(job) for job in jobs]
        yield
        for task in tasks:
            task.cancel()


@asynccontextmanager
async def simulated_agents(
    service: Service, count: int, cores: int, seconds: float = 0
) -> AsyncIterator[list[SimulatedAgent]]:
    agents = [SimulatedAgent(service, f"sim{number}", cores, seconds) for number in range(count)]
    async with running(agent.run() for agent in agents):
        await all_connected(agents)
        yield agents


async def all_connected(clients: list) -> None:
    async with asyncio.timeout(120):
        while not all(client.is_connected for client in clients):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
