"""Holds back each result until what goes with it is stored: output, files, or what it forwards."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from pilotage.agent.attempt import Attempt
from pilotage.agent.cache import Stopped
from pilotage.agent.harvest import Harvest, Kind
from pilotage.agent.output import Capture
from pilotage.protocol.channel import Outcome, Output, Result
from pilotage.protocol.problems import PilotageError
from pilotage.sdk.transfers import Transfers, hash_file

log = logging.getLogger(__name__)

_AT_ONCE = 4
_DOUBT = 1.0  # a batch system ends a job's processes in no order
_KEPT: dict[Outcome, Kind | None] = {
    "done": "outputs",
    "failed": "outputs",
    "canceled": None,
    "lost": "checkpoint",
    "expired": "checkpoint",
}


@dataclass(slots=True)
class _Upload:
    result: Result
    task: asyncio.Task[None] = field(init=False)
    harvest: Harvest | None = None
    is_settled: bool = False  # nothing that is still to be stored bears on its outcome
    is_stopped: bool = False
    is_forwarding: bool = False  # too late to cancel


class Uploads:
    def __init__(
        self, transfers: Transfers, deliver: Callable[[Attempt, Result], None], *, in_pilot: bool
    ) -> None:
        self.under_way: dict[Attempt, _Upload] = {}
        self._transfers, self._deliver, self._in_pilot = transfers, deliver, in_pilot
        self._threads = ThreadPoolExecutor(_AT_ONCE)
        self._forwarder = ThreadPoolExecutor(1)  # so that data arrives in the order that units ended
        self._loop = asyncio.get_running_loop()
        self._leaving: asyncio.Future[tuple[Outcome, str]] = self._loop.create_future()

    def __len__(self) -> int:
        return len(self.under_way)

    def add(self, attempt: Attempt, result: Result) -> None:
        is_spooled = False
        for stream, capture in attempt.captures.items():
            if capture.spool:
                is_spooled = True
            else:
                result[stream] = capture.inline()
        is_in_doubt = self._in_pilot and attempt.was_killed_by_others
        is_open = is_in_doubt or attempt.stores_files
        if is_spooled or is_open:
            upload = self.under_way[attempt] = _Upload(result)
            upload.is_settled = not is_open
            upload.task = asyncio.create_task(self._store_all(attempt, upload, is_in_doubt))
            upload.task.add_done_callback(lambda _: self._finish(attempt))
        else:
            self._deliver(attempt, result)

    def note_leaving(self, outcome: Outcome, reason: str) -> None:
        """The verdict on attempts that were killed along with the agent, or whose outputs it gives up on."""
        if not self._leaving.done():
            self._leaving.set_result((outcome, reason))

    def cancel(self, attempt: Attempt) -> None:
        upload = self.under_way.get(attempt)
        if not upload or upload.is_settled or upload.is_forwarding:
            return
        if upload.result["outcome"] != "canceled":
            upload.result["outcome"] = "canceled"
            self.drop(attempt)

    def drop(self, attempt: Attempt) -> None:
        """It is canceled or forgotten. A harvest that has yet to begin will only clear the sandbox."""
        upload = self.under_way.get(attempt)
        if upload and (upload.harvest or not attempt.ticket.stages_files):
            self._stop(upload, keep_sandbox=False)

    def give_up(self) -> None:
        """What is not stored stays on the node. For long output, the result says where."""
        for upload in self.under_way.values():
            if not upload.is_settled and upload.result["outcome"] == "done":
                outcome, reason = self._leaving.result()
                upload.result["outcome"] = outcome
                upload.result["reason"] = f"{reason} before the outputs were stored"
            self._stop(upload, keep_sandbox=True)

    def close(self) -> None:
        self._threads.shutdown()
        self._forwarder.shutdown()

    def _stop(self, upload: _Upload, *, keep_sandbox: bool) -> None:
        upload.is_stopped = True
        if upload.harvest:
            upload.harvest.stop(keep_sandbox=keep_sandbox)
        upload.task.cancel()

    async def _store_all(self, attempt: Attempt, upload: _Upload, is_in_doubt: bool) -> None:
        result = upload.result
        if is_in_doubt and (await asyncio.wait([self._leaving], timeout=_DOUBT))[0]:
            result["outcome"], result["reason"] = self._leaving.result()
        if attempt.ticket.stages_files:
            kind = None if attempt.is_forgotten else _KEPT[result["outcome"]]
            upload.harvest = harvest = Harvest(attempt.ticket, attempt.cwd, kind)
            await asyncio.shield(self._reap(harvest))  # even a stopped harvest clears its sandbox
            if kind and harvest.files:
                result[kind] = harvest.files
            if harvest.problem and result["outcome"] == "done":
                result["outcome"], result["reason"] = "failed", harvest.problem
            elif harvest.problem and kind == "checkpoint":
                log.warning("unit %s: %s", attempt.ticket.run["name"], harvest.problem)
                result.pop("checkpoint", None)  # a part of one must not replace the last whole one
        if attempt.forwarding and result["outcome"] == "done" and not attempt.is_forgotten:
            upload.is_forwarding, append = True, attempt.forwarding.append
            if problem := await self._loop.run_in_executor(
                self._forwarder, append, lambda: upload.is_stopped
            ):
                result["outcome"], result["reason"] = "failed", problem
        upload.is_settled = True
        for stream, capture in attempt.captures.items():
            if capture.spool and not attempt.is_forgotten:
                result[stream] = await self._store_stream(attempt, upload, capture)

    async def _reap(self, harvest: Harvest) -> None:
        await self._loop.run_in_executor(None, harvest.gather)
        if harvest.to_upload:
            await self._loop.run_in_executor(self._threads, harvest.upload, self._transfers)

    async def _store_stream(self, attempt: Attempt, upload: _Upload, capture: Capture) -> Output:
        def check(done: int) -> None:
            if upload.is_stopped:
                raise Stopped

        def send(spool: Path) -> str:
            hash, _ = hash_file(spool, check)
            self._transfers.upload(spool, hash, workload=attempt.key[0], progress=check)
            return hash

        assert capture.spool
        try:
            return capture.uploaded(await self._loop.run_in_executor(self._threads, send, capture.spool))
        except (PilotageError, OSError) as error:
            log.warning("cannot upload %s: %s", capture.spool, error)
            return capture.left_on_node()

    def _finish(self, attempt: Attempt) -> None:
        upload = self.under_way.pop(attempt)
        result = upload.result
        if attempt.forwarding:
            self._forwarder.submit(attempt.forwarding.close)  # after an append that is still under way
        if not upload.task.cancelled() and (error := upload.task.exception()):
            log.error("cannot store the files of %s", attempt.ticket.run["name"], exc_info=error)
            result["outcome"], result["reason"] = "failed", f"cannot store its files: {error!r}"
        for stream, capture in attempt.captures.items():
            if stream not in result and not attempt.is_forgotten:
                result[stream] = capture.left_on_node()
        self._deliver(attempt, result)
