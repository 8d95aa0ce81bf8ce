"""A service and an agent for one command alone: SQLite in a folder of their own, and a free port."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pilotage.cli.output import warn
from pilotage.protocol.problems import PilotageError, Unavailable

if TYPE_CHECKING:
    from pilotage.sdk.client import Client

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_START_SECONDS = 60.0


def client_of(home: Path) -> "Client":
    """The client of a private service, whatever service the environment names."""
    from pilotage.sdk.client import Client

    _confine_to(home)
    return Client()


def _confine_to(home: Path) -> None:
    for name in [name for name in os.environ if name.startswith("PILOTAGE_")]:
        del os.environ[name]
    os.environ["PILOTAGE_HOME"] = str(home)


class PrivateService:
    """Runs inside a `with`, in a thread of this process. SIGINT, SIGTERM and SIGHUP leave the `with` cleanly.

    The caller sees to it that no other process uses `home`.
    """

    def __init__(self, home: Path, agent_options: list[str] | None) -> None:
        """Without `agent_options` there is no agent, and so nothing runs."""
        self._home, self._agent_options = home, agent_options
        self._agent: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self._home.mkdir(0o700, parents=True, exist_ok=True)
        _confine_to(self._home)
        with ExitStack() as stack:
            stack.enter_context(_exiting_on_signals())
            stack.callback(self._stop_agent)
            self._start_agent()  # first, so that it loads while the service does
            self.client = stack.enter_context(client_of(self._home))
            absent_agents = stack.enter_context(self._serving())
            stack.callback(self._stop_agent)  # while the service can still hear it leave
            for agent in absent_agents:
                self._dismiss(agent)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def check_agent(self) -> None:
        if self._agent and (status := self._agent.poll()) is not None:
            last = (self._home / "agent.log").read_text(errors="replace").strip().rpartition("\n")[2]
            raise PilotageError(f"the agent ended with status {status}; its last words: {last}")

    def _start_agent(self) -> None:
        if self._agent_options is not None:
            command = [
                sys.executable,
                "-P",
                "-m",
                "pilotage.cli",
                "agent",
                "--lifeline",
                *self._agent_options,
            ]
            with (self._home / "agent.log").open("wb") as log:
                self._agent = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
                )

    def _stop_agent(self) -> None:
        for number in _STOPS:
            signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
        if self._agent and self._agent.stdin:
            self._agent.stdin.close()
            try:
                self._agent.wait(1)
            except subprocess.TimeoutExpired:
                with suppress(OSError):  # the terminal may be gone
                    warn("waiting for the units to stop")
                self._agent.wait()

    def _dismiss(self, agent: str) -> None:
        """The agent of a run that was killed. Its units must be gone before they run again."""
        from pilotage.agent.guardian import kill_units
        from pilotage.sdk.calls import Request, fetch, segment

        kill_units(agent)
        self.client.run(fetch(Request("POST", f"/v1/agents/{segment(agent)}/goodbye")))

    @contextmanager
    def _serving(self) -> Iterator[list[str]]:
        """Gives the agents that the store remembers, and that are not connected."""
        import gc
        import logging
        from concurrent.futures import ThreadPoolExecutor

        import uvloop

        gc.set_threshold(50_000, 20, 100)  # as in `pilotage serve`; here it also speeds the imports
        logging.basicConfig(
            filename=self._home / "service.log", format="%(asctime)s %(levelname)s %(message)s"
        )
        from pilotage_service import server

        try:
            service, loop = server.Service(home=self._home, listen="127.0.0.1:0"), uvloop.new_event_loop()
            with ThreadPoolExecutor(1) as thread:
                running = thread.submit(loop.run_until_complete, service.run())
                try:
                    self._until_ready(lambda: running.done() and running.result())
                    yield service.absent_agents()
                finally:
                    loop.call_soon_threadsafe(service.stop)
        except server.CannotStart as error:
            raise PilotageError(f"cannot start a service in {self._home}: {error}") from None

    def _until_ready(self, check_service: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while True:
            check_service()
            try:
                self.client.workloads(limit=1)
                return
            except Unavailable as error:
                if time.monotonic() > deadline:
                    raise Unavailable(f"{error}; see {self._home / 'service.log'}") from None
            time.sleep(0.01)


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    def leave(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    before = {number: signal.getsignal(number) for number in _STOPS}
    for number, handler in before.items():
        if (number, handler) != (signal.SIGHUP, signal.SIG_IGN):  # as it is under nohup
            signal.signal(number, leave)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
