"""An agent's life: it joins, serves, and leaves nothing behind."""

import asyncio
import logging
import os
import resource
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

import uvloop

from pilotage.agent.folder import Folder
from pilotage.agent.guardian import Guardian
from pilotage.agent.launcher import Launcher
from pilotage.agent.link import Link
from pilotage.agent.machine import Machine
from pilotage.agent.runner import Runner
from pilotage.agent.trees import marks_of
from pilotage.protocol.access import default_home
from pilotage.protocol.channel import PROTOCOL_VERSION, Hello
from pilotage.protocol.idset import IdSet
from pilotage.protocol.problems import PilotageError
from pilotage.sdk.locator import Locator

log = logging.getLogger(__name__)

_UPLOAD_WAIT = 10.0
_GOODBYE_WAIT = 3.0


class Agent:
    def __init__(self, host: str, machine: Machine, attributes: dict[str, str]) -> None:
        self._id = os.urandom(8).hex()
        self._host, self._machine, self._attributes = host, machine, attributes
        home = default_home().absolute()
        self._locator = Locator(home=home)
        self._folder = Folder(str(home / "agents" / self._id))

    def run(self, lifeline: bool = False) -> None:
        """Until SIGTERM or SIGINT, or with `lifeline` the end of standard input. Raises a final refusal."""
        _allow_open_files(3 * self._machine.cores + 256)
        guardian = Guardian(self._id, self._folder.path)
        refusal = uvloop.run(self._serve(lifeline))  # after a crash, the guardian does its work
        self._folder.tidy()
        guardian.dismiss()
        if refusal:
            raise refusal

    async def _serve(self, lifeline: bool) -> PilotageError | None:
        launcher = Launcher(self._machine, self._host, self._folder)
        runner = Runner(launcher, self._machine.memory, marks_of(self._id), self._folder, self._locator)
        link = Link(self._locator, runner, lambda: self._hello(runner))
        refusal, should_leave = None, asyncio.Event()
        _on_request_to_leave(should_leave.set, lifeline)

        async def stay_connected() -> None:
            nonlocal refusal
            try:
                await link.keep_up()
            except PilotageError as error:
                refusal = error
                if runner.has_processes:
                    log.warning("%s; leaving once the running units have ended", error)
                await runner.until(lambda: not runner.has_processes)
                should_leave.set()

        async with asyncio.TaskGroup() as tasks:
            connection = tasks.create_task(stay_connected())
            await should_leave.wait()
            runner.leave(f"the agent on {self._host} was stopped")
            await runner.until(lambda: not runner.has_processes)
            await _briefly(runner, lambda: not runner.uploads, 0 if refusal else _UPLOAD_WAIT)
            runner.uploads.give_up()
            await runner.until(lambda: not runner.uploads)
            runner.say_goodbye()
            if link.was_welcomed and not refusal:
                await _briefly(runner, lambda: runner.outbox.goodbye_was_heard, _GOODBYE_WAIT)
            connection.cancel()
        return refusal

    def _hello(self, runner: Runner) -> Hello:
        return {
            "protocol": PROTOCOL_VERSION,
            "agent": self._id,
            "host": self._host,
            "cores": str(IdSet(range(self._machine.cores))),
            "gpus": str(IdSet(range(len(self._machine.gpus)))),
            "memory": self._machine.memory,
            "attributes": self._attributes,
            "attempts": runner.held(),
        }


async def _briefly(runner: Runner, condition: Callable[[], bool], seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(runner.until(condition), seconds)


def _on_request_to_leave(leave: Callable[[], None], lifeline: bool) -> None:
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, leave)
    loop.add_signal_handler(signal.SIGINT, leave)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        loop.add_signal_handler(signal.SIGHUP, leave)

    def wait_for_end_of_input() -> None:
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
