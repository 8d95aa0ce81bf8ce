"""Submits the tasks, and notes each in the rescue file once the service has it as done."""

import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import BinaryIO

from pilotage.cli.pmc.options import Options
from pilotage.cli.pmc.tasks import as_unit, note_done
from pilotage.cli.progress import dead_end
from pilotage.protocol.problems import PilotageError
from pilotage.protocol.workload import UnitSpec
from pilotage.sdk.client import Client
from pilotage.sdk.handles import Handle

_PART = 10_000  # tasks a submission: the first start while the rest are still on their way


class Run:
    """Its threads, and signals, end it through one queue."""

    def __init__(
        self, options: Options, client: Client, units: list[UnitSpec], rescue: BinaryIO, began: float
    ) -> None:
        self._options, self._client, self._units, self._rescue = options, client, units, rescue
        self._deadline = began + options.max_wall_time * 60 if options.max_wall_time else None
        self._endings = SimpleQueue[str]()
        self._is_over = False
        self._handle: Handle | None = None
        self._size, self.succeeded = len(units), 0

    @property
    def left(self) -> int:
        return self._size - self.succeeded

    def end(self, trouble: str) -> None:
        self._endings.put(trouble)

    def in_thread(self, job: Callable[..., None], *arguments: object) -> threading.Thread:
        def guarded() -> None:
            try:
                job(*arguments)
            except Exception as error:
                self.end(str(error) if isinstance(error, PilotageError | OSError) else repr(error))

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def until_over(self, hosts: int) -> str:
        """Gives what cut it short, if anything."""
        self._feeder = self.in_thread(self._feed, hosts)
        try:
            return self._endings.get(timeout=self._deadline and max(0, self._deadline - time.time()))
        except Empty:
            return f"the wall time of {self._options.max_wall_time:g} minutes is over"
        finally:
            self._is_over = True

    def catch_up(self) -> bool:
        """Once the hosts have left: waits until the rescue file lacks nothing, and says if all is done."""
        self._feeder.join()
        if not self._handle:
            return False
        done = self._handle.info()["counts"].get("done", 0)
        while self.succeeded < done and self._follower.is_alive():
            self._follower.join(0.01)
        return not self.left

    def _feed(self, hosts: int) -> None:
        """Not before every host script has ended. Each part is let go of once the service has it."""
        while sum(node["online"] for node in self._client.nodes()) < hosts:
            if self._is_over:
                return
            time.sleep(0.01)
        units, most = self._units, self._options.max_failures
        units.reverse()

        def next_part() -> list[UnitSpec]:
            return [as_unit(units.pop(), self._options.tries) for _ in range(min(_PART, len(units)))]

        workload = {"units": next_part(), "open": bool(units), **({"max_failures": most} if most else {})}
        handle = self._handle = self._client.submit(workload, sandbox=True).workload  # hosts pick the folder
        self._follower = self.in_thread(self._follow, handle)
        while units and not self._is_over:
            handle.add(next_part(), sandbox=True)
            if not units:
                handle.close()

    def _follow(self, handle: Handle) -> None:
        for message in handle.watch(show=["done", "failed"]):
            done = [unit["name"] for unit in message["units"] if unit["state"] == "done"]
            note_done(self._rescue, done)
            self.succeeded += len(done)
            for unit in message["units"]:
                if unit["state"] == "failed":
                    tries = f" {unit['attempts']} times, last" if unit["attempts"] > 1 else ""
                    self._options.tell(
                        f"task {unit['name']} failed{tries} on {unit['host']}: {unit['reason']}"
                    )
                elif self._options.verbose:
                    self._options.tell(f"task {unit['name']} is done", is_detail=True)
            if why := dead_end(handle, message):  # a host that failed too much was drained
                self.end(why)
        self.end("")
