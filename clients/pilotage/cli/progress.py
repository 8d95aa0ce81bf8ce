"""Shows how units get on while a command waits: a bar on a terminal, plain lines in a pipe."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from pilotage.cli.logs import print_output
from pilotage.cli.output import REFUSED, TIMED_OUT, fail, print_json, say
from pilotage.protocol.text import clipped, counted, printable
from pilotage.protocol.units import FINAL_STATES, UNIT_STATES, Cause, Progress, UnitInfo, UnitState, Waited
from pilotage.sdk.handles import Handle
from pilotage.sdk.outcomes import TimedOut, summary
from pilotage.sdk.watching import Watch

_FAILURES_SHOWN = 5
_TAIL_LINES, _TAIL_BYTES = 10, 4096
_LINE_SECONDS = 2.0  # in a pipe, the least time between two lines


def follow(
    handle: Handle,
    typed: str,
    *,
    until: UnitState | None = None,
    timeout: float | None = None,
    logs: bool = False,
    inspect: Callable[[Progress], None] = lambda _: None,
) -> Waited:
    """Wait for the units, showing progress and failures. `typed` is what the user calls the workload."""
    shown: list[UnitState] = ["done", "failed"] if logs else ["failed"]
    watch, failures = Watch(handle.client.locator, handle.scope, shown, timeout), 0
    passed = {*UNIT_STATES[UNIT_STATES.index(until or "done") :], *FINAL_STATES}
    display = _Bar() if sys.stderr.isatty() else _Lines()
    with closing(display), closing(handle.client.stream(watch)) as messages:
        try:
            for message in messages:
                display.update(message)
                for unit in message["units"]:
                    failures += unit["state"] == "failed"
                    if logs:
                        with display.aside():
                            print_output(handle, unit, "stdout", heading=True)
                    if unit["state"] == "failed" and failures <= _FAILURES_SHOWN:
                        with display.aside():
                            print_failure(handle, unit)
                inspect(message)
                if message["counts"].keys() <= passed and until:
                    counts = message["counts"]
                    return {
                        "reached": True,
                        "ok": not counts.keys() & {"failed", "canceled"},
                        "counts": counts,
                    }
        except TimedOut as error:
            return error.waited
    if failures > _FAILURES_SHOWN:
        _tell(f"{counted(failures - _FAILURES_SHOWN, 'more unit')} failed; see: pilotage explain {typed}")
    return watch.waited


def conclude(waited: Waited, timeout: float | None, as_json: bool, **more: object) -> None:
    """Print the outcome of a wait, and exit unless it is good."""
    if as_json:
        print_json(more | waited)
    if not waited["reached"]:
        fail(str(TimedOut(timeout or 0, waited)), TIMED_OUT)
    if not as_json:
        say(summary(waited["counts"]))
    if not waited["ok"]:
        raise SystemExit(REFUSED)


def dead_end(handle: Handle, message: Progress) -> str | None:
    """Why nothing more can run, if so, on a service to which no other node and no admin will come."""
    if not message["stuck"]:
        return None
    moving = [c for c in handle.explain()["causes"] if c["state"] not in ("waiting", *FINAL_STATES)]
    if not (moving and all(cause["unfit"] for cause in moving)):
        return None
    return "; ".join(f"{c['examples'][0]}: {'; '.join([c['reason'], *c['details']])}" for c in moving[:3])


def print_failure(handle: Handle, unit: UnitInfo) -> None:
    where = f" on {unit['host']}" if unit["host"] else ""
    tries = f" after {unit['attempts']} attempts" if unit["attempts"] > 1 else ""
    _tell(f"{unit['name']} failed{where}{tries}: {unit['reason']}")
    for line in _end_of_stderr(handle, unit["name"]):
        _tell(line)


def print_causes(handle: Handle, causes: list[Cause]) -> None:
    if not causes:
        say("No units.")
    for position, cause in enumerate(causes):
        names = ", ".join(cause["examples"])
        if others := cause["count"] - len(cause["examples"]):
            names += f" and {others:,} more"
        say(f"{cause['state']}: {names}")
        for line in filter(None, [cause["reason"], *cause["details"]]):
            say(f"  {line}")
        if cause["state"] == "failed" and position < 2 * _FAILURES_SHOWN:
            for line in _end_of_stderr(handle, cause["examples"][0]):
                say(line)


def _end_of_stderr(handle: Handle, unit: str) -> list[str]:
    lines = handle.stderr(unit, tail=_TAIL_BYTES).decode(errors="replace").rstrip().splitlines()
    return [f"  | {clipped(line.expandtabs(), 500)}" for line in lines[-_TAIL_LINES:]]


def _tell(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def _ended_of(message: Progress) -> tuple[int, int]:
    counts = message["counts"]
    return sum(counts.get(state, 0) for state in FINAL_STATES), sum(counts.values())


def _words_of(message: Progress) -> str:
    reason = message["reason"]
    is_passing = not reason or "about to start" in reason  # it would flicker between short units
    return summary(message["counts"]) + ("" if is_passing else f"; {reason}")


class _Lines:
    def __init__(self) -> None:
        self._last, self._since = "", time.monotonic()

    def update(self, message: Progress) -> None:
        line = "[{:,}/{:,}] ".format(*_ended_of(message)) + _words_of(message)
        if line != self._last and not message["reached"] and time.monotonic() - self._since >= _LINE_SECONDS:
            self._last, self._since = line, time.monotonic()
            _tell(line)

    @contextmanager
    def aside(self) -> Iterator[None]:
        yield

    def close(self) -> None:
        pass


class _Bar:
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console
        from rich.table import Column

        self._bar = progress.Progress(
            progress.BarColumn(24),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("", total=None)
        self._bar.start()

    def update(self, message: Progress) -> None:
        ended, total = _ended_of(message)
        self._bar.update(self._task, completed=ended, total=total, description=printable(_words_of(message)))

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Takes the bar off the screen while something else is printed."""
        self._bar.stop()
        yield
        self._bar.start()

    def close(self) -> None:
        self._bar.stop()
