"""A service and its agents for one command alone: SQLite in a folder of their own, and a free port."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pilotage.cli.allocation import Allocation
from pilotage.cli.output import warn
from pilotage.protocol.access import read_access
from pilotage.protocol.problems import PilotageError, Unavailable

if TYPE_CHECKING:
    from pilotage.sdk.client import Client

_START_SECONDS = 60.0
_AGENT = [sys.executable, "-P", "-m", "pilotage.cli", "agent"]


def client_of(home: Path) -> "Client":
    """The client of a private service, whatever service the environment names."""
    from pilotage.sdk.client import Client

    confine_to(home)
    return Client()


def confine_to(home: Path) -> None:
    for name in [name for name in os.environ if name.startswith("PILOTAGE_")]:
        del os.environ[name]
    os.environ["PILOTAGE_HOME"] = str(home)


def reach_directly(address: str) -> None:
    os.environ["no_proxy"] = f"{address},{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))}"


class PrivateService:
    """Runs inside a `with`, in a thread of this process. SIGINT, SIGTERM and SIGHUP leave the `with` cleanly.

    The caller sees to it that no other process uses `home`.
    """

    def __init__(
        self,
        home: Path,
        agent_options: list[str] | None,
        allocation: Allocation | None = None,
        address: str | None = None,
    ) -> None:
        """Without `agent_options` it starts no agent. `address` is for agents on other machines."""
        self._home, self._agent_options, self._allocation = home, agent_options, allocation
        self._address = allocation.address if allocation else address
        self._agent: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self._home.mkdir(0o700, parents=True, exist_ok=True)
        confine_to(self._home)
        if self._address:
            reach_directly(self._address)
        with ExitStack() as stack:
            stack.enter_context(_exiting_on_signals())
            stack.callback(self._stop_agent)
            if self._agent_options is not None and not self._allocation:
                # Before the service, so that both load at once.
                self._start_agent([*_AGENT, "--lifeline", "--on-cue", *self._agent_options])
            self.client = stack.enter_context(client_of(self._home))
            absent_agents = stack.enter_context(self._serving())
            stack.callback(self._stop_agent)  # while the service can still hear it leave
            for agent in absent_agents:
                self._dismiss(agent)
            if self._allocation:
                self._occupy(self._allocation)
            elif self._agent and self._agent.stdin:
                with suppress(BrokenPipeError):  # `check_agent` tells why
                    os.write(self._agent.stdin.fileno(), b"\n")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def check_agent(self) -> None:
        if self._agent and (status := self._agent.poll()) is not None:
            lines = (self._home / "agent.log").read_text(errors="replace").strip().splitlines() or [""]
            last = next((line for line in lines if line.startswith("pilotage: ")), lines[-1])  # not srun's
            raise PilotageError(f"the agent ended with status {status}; its last words: {last}")

    def _start_agent(self, command: list[str], environment: dict[str, str] | None = None) -> None:
        with (self._home / "agent.log").open("wb") as log:
            self._agent = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _occupy(self, allocation: Allocation) -> None:
        """Waits for every node, so that no unit is judged too big for the first to arrive."""
        access, deadline = read_access(self._home), time.monotonic() + _START_SECONDS
        assert access
        self._start_agent(*allocation.agents(["--lifeline", *(self._agent_options or ())], access))
        while (count := sum(node["online"] for node in self.client.nodes())) < allocation.nodes:
            self.check_agent()
            if time.monotonic() > deadline:
                arrived = f"only {count} of {allocation.nodes} nodes reached {access['url']}"
                raise Unavailable(f"{arrived}; see {self._home / 'agent.log'}")
            time.sleep(0.05)

    def _stop_agent(self) -> None:
        for number in stop_signals():
            signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
        if self._agent and self._agent.stdin:
            self._agent.stdin.close()
            try:
                self._agent.wait(5 if self._allocation else 1)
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
            service = server.Service(home=self._home, listen=f"[{self._address or '127.0.0.1'}]:0")
            loop = uvloop.new_event_loop()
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


def stop_signals() -> list[signal.Signals]:
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if is_under_nohup else [signal.SIGHUP])]


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    def leave(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    before = {number: signal.signal(number, leave) for number in stop_signals()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
