"""An agent's life: it joins, serves, and leaves nothing behind."""

import asyncio
import logging
import os
import resource
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvloop

from pilotage.agent.cache import Cache
from pilotage.agent.folder import Folder
from pilotage.agent.guardian import Guardian
from pilotage.agent.killer import GRACE
from pilotage.agent.launcher import Launcher
from pilotage.agent.link import Link
from pilotage.agent.machine import Machine
from pilotage.agent.pilot import PilotFile, PilotLocator
from pilotage.agent.runner import Runner
from pilotage.agent.trees import marks_of
from pilotage.protocol import quantities
from pilotage.protocol.access import default_home
from pilotage.protocol.channel import PROTOCOL_VERSION, Hello
from pilotage.protocol.idset import IdSet
from pilotage.protocol.problems import PilotageError, Unauthorized, Unavailable
from pilotage.sdk.locator import Locator
from pilotage.sdk.transfers import Transfers

log = logging.getLogger(__name__)

_UPLOAD_WAIT = 10.0
_GOODBYE_WAIT = 3.0


class Agent:
    """`cache_size` is bytes."""

    def __init__(
        self,
        host: str,
        machine: Machine,
        attributes: dict[str, str],
        cache_size: int,
        pilot: PilotFile | None,
        make_launcher: Callable[[Machine, str, Folder], Launcher] = Launcher,
    ) -> None:
        self._id, self._make_launcher = os.urandom(8).hex(), make_launcher
        self._host, self._machine, self._attributes = host, machine, attributes
        self._cache_size, self._pilot = cache_size, pilot
        home = Path(pilot.scratch) if pilot else default_home().absolute()
        self._locator = PilotLocator(pilot) if pilot else Locator(home=home)
        self._folder = Folder(str(home / "agents" / self._id))
        self._connect_seconds = _connect_seconds() if pilot else None
        self._failure: PilotageError | None = None

    def run(self, lifeline: bool = False) -> None:
        """Until SIGTERM or SIGINT, the end of its pilot, or with `lifeline` the end of standard input.

        Raises a final refusal, or that a pilot could not reach the service.
        """
        _allow_open_files(5 * self._machine.cores + 256)
        guardian = Guardian(self._id, self._folder.path, self._pilot.path if self._pilot else None)
        uvloop.run(self._serve(lifeline))  # after a crash, the guardian does its work
        self._folder.tidy()
        guardian.dismiss()
        if self._failure:
            raise self._failure

    async def _serve(self, lifeline: bool) -> None:
        launcher = self._make_launcher(self._machine, self._host, self._folder)
        transfers = Transfers(self._locator)
        shared = self._pilot.shared_cache if self._pilot else None
        cache = Cache(self._folder, self._cache_size, shared, transfers)
        marks, memory = marks_of(self._id), self._machine.memory
        runner = Runner(launcher, memory, marks, self._folder, cache, transfers, in_pilot=bool(self._pilot))
        cache.on_change = runner.outbox.note_cached
        link = Link(self._locator, runner, lambda: self._hello(runner, cache))

        def leave() -> None:
            runner.leave("lost", f"the agent on {self._host} was stopped", GRACE)

        def give_up_unless_welcomed() -> None:
            if not link.was_welcomed:
                self._failure = Unavailable(f"gave up after {self._connect_seconds:g} s: {link.trouble}")
                leave()

        _on_request_to_leave(leave, lifeline)
        if self._connect_seconds:
            asyncio.get_running_loop().call_later(self._connect_seconds, give_up_unless_welcomed)
        async with asyncio.TaskGroup() as tasks:
            connection = tasks.create_task(self._stay_connected(link, runner, leave))
            await runner.until(lambda: runner.is_leaving and not runner.has_processes)
            await self._take_leave(link, runner)
            connection.cancel()
        for each in (transfers, cache, runner.uploads):
            each.close()

    async def _stay_connected(self, link: Link, runner: Runner, leave: Callable[[], None]) -> None:
        try:
            await link.keep_up()
        except PilotageError as error:
            if self._pilot and link.was_welcomed and isinstance(error, Unauthorized):
                return runner.abandon("the service no longer knows its token")
            if self._pilot and link.was_welcomed and runner.outbox.goodbye:  # only the ack was lost
                return runner.abandon(str(error))
            self._failure = error
            if runner.has_processes:
                log.warning("%s; leaving once the running units have ended", error)
            await runner.until(lambda: not runner.has_processes)
            leave()
        return None

    async def _take_leave(self, link: Link, runner: Runner) -> None:
        """At the end of the walltime it uses what is left of the margin; otherwise, a few seconds."""

        async def wait_for(condition: Callable[[], bool], seconds: float) -> None:
            with suppress(TimeoutError):
                done = runner.until(lambda: condition() or bool(self._failure))
                await asyncio.wait_for(done, seconds)

        ends = runner.walltime.ends if runner.walltime.is_closed else None
        left = ends and ends - time.monotonic()
        await wait_for(
            lambda: not runner.uploads, max(left - _GOODBYE_WAIT, left / 2) if left else _UPLOAD_WAIT
        )
        runner.uploads.give_up()
        await runner.until(lambda: not runner.uploads)
        runner.say_goodbye()
        if link.was_welcomed:
            left = ends and ends - time.monotonic()
            await wait_for(lambda: link.is_over, max(left or 0, _GOODBYE_WAIT))
        if ends and not (link.is_over or self._failure):
            self._failure = Unavailable(f"the walltime ended while the agent was cut off: {link.trouble}")

    def _hello(self, runner: Runner, cache: Cache) -> Hello:
        held = runner.held()
        hello: Hello = {
            "protocol": PROTOCOL_VERSION,
            "agent": self._id,
            "host": self._host,
            "cores": str(IdSet(range(self._machine.cores))),
            "gpus": str(IdSet(range(len(self._machine.gpus)))),
            "memory": self._machine.memory,
            "attributes": self._attributes,
            "attempts": list(held),
            "terms": list(held.values()),
            "cached": cache.ids(),
        }
        if self._pilot:
            hello["age"] = self._pilot.age()
        return hello


def _connect_seconds() -> float:
    try:
        return quantities.seconds(os.environ.get("PILOTAGE_CONNECT_SECONDS") or "60")
    except ValueError as error:
        raise ValueError(f"PILOTAGE_CONNECT_SECONDS: {error}") from None


def _on_request_to_leave(leave: Callable[[], None], lifeline: bool) -> None:
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, leave)
    loop.add_signal_handler(signal.SIGINT, leave)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        loop.add_signal_handler(signal.SIGHUP, leave)

    def wait_for_end_of_input() -> None:
        with suppress(ConnectionResetError):  # it may be a socket
            while os.read(0, 4096):
                pass
        with suppress(RuntimeError):  # it has left already
            loop.call_soon_threadsafe(leave)

    if lifeline:  # in a thread, since the loop cannot watch a file or /dev/null
        threading.Thread(target=wait_for_end_of_input, daemon=True).start()


def _allow_open_files(count: int) -> None:
    """No more than is needed, since units inherit the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard) if hard >= 0 else count, hard))
