"""One attempt, from its start until its last process is gone."""

import asyncio
import os
import time
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from signal import SIGKILL, SIGTERM

from pilotage.agent.folder import Folder, remove_if_empty
from pilotage.agent.forwarding import Forward
from pilotage.agent.killer import Killer
from pilotage.agent.launcher import Child
from pilotage.agent.output import Capture
from pilotage.agent.slots import Ticket
from pilotage.protocol.channel import Outcome, Peek, Peeked, Result
from pilotage.protocol.units import Stream

_LINGER = 1.0  # for output that is still on its way after the command has ended, as through `tee`
_READ_BYTES = 2**16
_READS_TO_EMPTY = 17  # a pipe holds 1 MiB at most
_KILLED = (-SIGTERM, -SIGKILL, 128 + SIGTERM, 128 + SIGKILL)  # the last two as a shell reports them


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What all the attempts of an agent share."""

    loop: asyncio.AbstractEventLoop
    folder: Folder
    killer: Killer
    on_peeked: Callable[[Peeked], None]
    on_end: Callable[["Attempt"], None]


class Attempt:
    def __init__(self, around: Surroundings, ticket: Ticket, mark: int, child: Child, started: float) -> None:
        self.ticket, self.mark, self.started = ticket, mark, started
        self.key, self.cwd, self.forwarding = ticket.run["key"], child.cwd, child.forwarding
        self.captures: dict[Stream, Capture] = {}
        self.peeks: list[Peek] = []
        self.is_watched = self.is_forgotten = False
        self._around, self._child = around, child
        self._exit_code: int | None = None  # negative for a signal
        self._verdict: tuple[Outcome, str | None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._is_dying = self._tree_is_gone = self._has_ended = False

    def watch(self) -> None:
        """Starts to follow its pipes and its timeout. A very short unit ends first, which saves that."""
        if self.is_watched:
            return
        self.is_watched, loop = True, self._around.loop
        for stream, pipe in self._child.pipes.items():
            loop.add_reader(pipe, self._on_readable, stream)
        if timeout := self.ticket.spec.get("timeout"):
            left = self.started + timeout - time.time()
            self._timer = loop.call_later(left, self.stop, "failed", f"timed out after {timeout:g} s")

    def stop(self, outcome: Outcome, reason: str | None = None) -> None:
        """A command that has already ended keeps its own outcome."""
        if self._exit_code is None and not self._verdict:
            self._verdict = outcome, reason
        self._kill()

    @property
    def stores_files(self) -> bool:
        return self.ticket.stages_files or self.forwarding is not None

    @property
    def was_killed_by_others(self) -> bool:
        return self._exit_code in _KILLED and not self._verdict

    def on_exit(self, status: int) -> None:
        self._exit_code = os.waitstatus_to_exitcode(status)
        self._empty_pipes()
        if self._is_dying:
            self._end_if_gone()
        elif self._child.pipes:
            self.watch()
            self._cancel_timer()
            self._timer = self._around.loop.call_later(_LINGER, self._kill)
        elif _has_members(self._child.pid):
            self._kill()
        else:
            self._end()

    def peek(self, peek: Peek) -> None:
        capture = self.captures.get(peek["stream"])
        data = capture.peek(peek["offset"]) if capture and peek["offset"] < capture.kept else b""
        if data or self._has_ended or not peek["wait"]:
            self._around.on_peeked({"id": peek["id"], "data": b64encode(data).decode()})
        else:
            self.peeks.append(peek)

    def answer_peeks(self) -> None:
        peeks, self.peeks = self.peeks, []
        for peek in peeks:
            self.peek(peek)

    def result(self) -> Result:
        """Without the output."""
        code = self._exit_code
        assert code is not None
        outcome, reason = self._verdict or ("failed" if code else "done", None)
        result: Result = {"key": self.key, "outcome": outcome, "started": self.started, "ended": time.time()}
        if code < 0:
            result["signal"] = -code
        else:
            result["exit_code"] = code
        if reason:
            result["reason"] = reason
        return result

    def _on_readable(self, stream: Stream | Forward) -> None:
        self._read(stream)  # just once, so that a chatty unit takes turns with everything else
        if self._exit_code is not None and not self._child.pipes:
            self._kill()

    def _empty_pipes(self) -> None:
        for stream in list(self._child.pipes):
            for _ in range(_READS_TO_EMPTY):
                if not self._read(stream):
                    break

    def _read(self, stream: Stream | Forward) -> bool:
        """Whether there may be more at once."""
        try:
            data = os.read(self._child.pipes[stream], _READ_BYTES)
        except BlockingIOError:
            return False
        if not data:
            self._close(stream)
            return False
        try:
            if isinstance(stream, Forward):
                stream.data.write(data)
            else:
                if stream not in self.captures:
                    self.captures[stream] = Capture(self._around.folder, self.ticket.run, stream)
                self.captures[stream].add(data)
        except OSError as error:
            what = (
                "what it forwards"
                if isinstance(stream, Forward)
                else f"its {stream} in {self._around.folder.path}"
            )
            self._verdict = self._verdict or ("failed", f"cannot keep {what}: {error.strerror}")
            self._kill()
        self.answer_peeks()
        return True

    def _close(self, stream: Stream | Forward) -> None:
        pipe = self._child.pipes.pop(stream)
        if self.is_watched:
            self._around.loop.remove_reader(pipe)
        os.close(pipe)

    def _kill(self) -> None:
        if not self._is_dying and not self._has_ended:
            self._is_dying = True
            self._around.killer.kill(self.mark, self._child.pid, self._on_tree_gone)

    def _on_tree_gone(self) -> None:
        self._tree_is_gone = True
        self._end_if_gone()

    def _end_if_gone(self) -> None:
        if self._tree_is_gone and self._exit_code is not None:
            self._empty_pipes()
            for stream in list(self._child.pipes):
                self._close(stream)
            self._end()

    def _end(self) -> None:
        self._has_ended = True
        self._cancel_timer()
        if self.forwarding and (problem := self.forwarding.take_files()) and not self._exit_code:
            self._verdict = self._verdict or ("failed", problem)
        if self._child.hostfile:
            self._child.hostfile.unlink(missing_ok=True)
        if self._child.sandbox and not self.ticket.stages_files:
            remove_if_empty(self._child.sandbox)
        self._around.on_end(self)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()


def _has_members(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True
