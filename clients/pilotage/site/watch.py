"""One duty from start to end: launch the pilot's job, report on it, and see it gone."""

import asyncio
import json
import logging
import re
import time

from pilotage.protocol.access import write_private
from pilotage.protocol.pilots import ENDED_PILOT_STATES, Duty, JobStatus
from pilotage.protocol.problems import Invalid, PilotageError
from pilotage.sdk.client import AsyncClient
from pilotage.site.job import Job
from pilotage.site.launchers.base import CommandFailed, Launcher
from pilotage.site.polling import Poller

log = logging.getLogger("pilotage.site")

_TICK_SECONDS = 0.2
_LEAVING_SECONDS = 10.0  # for agents to end the job by themselves, before it is canceled
_CANCEL_AGAIN_SECONDS = 30.0
_REPORT_GONE_AGAIN_SECONDS = 1.0
_MAY_HAVE_ARRIVED = re.compile(r"timed? ?out|no job id|connection|socket|not responding|status -", re.I)


class Watch:
    """`duty` is kept up to date from outside, and is None once the pilot is no longer one."""

    def __init__(
        self, duty: Duty, client: AsyncClient, launcher: Launcher, poller: Poller, submits: asyncio.Semaphore
    ) -> None:
        self.duty: Duty | None = duty
        self._client, self._launcher, self._poller, self._submits = client, launcher, poller, submits
        self._id, pilot = duty["pilot"]["id"], duty["pilot"]
        self.job = Job(duty["job_name"], pilot, launcher.jobs / duty["job_name"], pilot["job"])
        self._known_at = time.monotonic()  # older listings say nothing new
        self._failure: JobStatus | None = None  # of the submit
        self._is_refusal = False
        self._needs_cancel = False
        self._cancel_at: float | None = None
        self._reported: JobStatus | None = None
        self._reported_at = 0.0

    async def run(self) -> None:
        if self.job.may_exist:
            self._poller.hurry()
        trouble = None
        while self.duty:
            try:
                if status := await self._attend(self.duty):
                    await self._report(status)
                trouble = None
            except (PilotageError, OSError) as error:  # the next duties say what follows from a refusal
                if trouble != (trouble := str(error)):
                    log.warning("pilot %d: %s", self._id, error)
                await asyncio.sleep(1)
            await asyncio.sleep(_TICK_SECONDS)
        if self._needs_cancel:
            await self._cancel()
        self.job.remove()

    async def _attend(self, duty: Duty) -> JobStatus | None:
        state = duty["pilot"]["state"]
        if not self.job.may_exist:
            if state == "pending" and not self._failure:
                return await self._launch()
            return self._failure or {"state": "gone"}
        if state == "queued" and self.job.has_overrun:  # without a batch system, nothing else would end it
            self._needs_cancel = True
            return self._gone("its walltime ran out before an agent called in")
        status = self._status(is_active=state == "active")
        if state in ENDED_PILOT_STATES and not (status and status["state"] == "gone"):
            self.job.pilot_file.unlink(missing_ok=True)
            if self._cancel_at is None:
                self._cancel_at = time.monotonic() + (_LEAVING_SECONDS if duty["pilot"]["started"] else 0)
            if self.job.id and time.monotonic() >= self._cancel_at:
                self._cancel_at = time.monotonic() + _CANCEL_AGAIN_SECONDS
                await self._cancel()
        return status

    async def _launch(self) -> JobStatus | None:
        job = self.job
        async with self._submits:
            try:
                job.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if awaited := self._launcher.reserve(job):
                    return {"state": "unknown", "reason": awaited}
                self._launcher.write_scripts(job)
            except (Invalid, OSError) as error:
                return self._give_up(error)
            token = (await self._client.record_launch(self._id, job.name))["token"]
            try:
                write_private(job.pilot_file, json.dumps(self._pilot_file(token)).encode())
                job.note_submit()
                job.id = await asyncio.to_thread(self._launcher.submit, job)
            except OSError as error:
                return self._give_up(error)
            except CommandFailed as error:
                log.warning("pilot %d: %s: %r", self._id, error, error.stderr)
                self._failure = {"state": "gone", "reason": str(error), "stderr": error.stderr}
                self._is_refusal = not _MAY_HAVE_ARRIVED.search(f"{error} {error.stderr}")
                return None
            finally:
                self._known_at = time.monotonic()
                self._poller.hurry()
        log.info("pilot %d is job %s", self._id, job.id)
        return {"state": "submitted", "job": job.id}

    def _give_up(self, error: Exception) -> JobStatus:
        self._failure, self._is_refusal = {"state": "gone", "reason": f"cannot be launched: {error}"}, True
        return self._failure

    def _pilot_file(self, token: str) -> dict[str, str]:
        launcher, endpoints = self._launcher, list(self._client.locator.endpoints())
        urls = launcher.config.url or ",".join(endpoint.url for endpoint in endpoints)
        content = {"url": urls, "token": token, "scratch": str(launcher.scratch)}
        if endpoints[0].ca:
            content["ca"] = endpoints[0].ca
        if launcher.shared_cache:  # the nodes see the site's folders
            content |= {
                "shared_cache": str(launcher.shared_cache),
                "started_file": str(self.job.started_file),
            }
        return content

    def _status(self, is_active: bool) -> JobStatus | None:
        """None while there is no news since the submit."""
        job, listing, now = self.job, self._poller.listing, time.monotonic()
        if status := job.read("exit"):
            return self._gone(f"its job exited with status {status}")
        if listing.asked < self._known_at:
            return {"state": "submitted", "job": job.id} if job.id and not self._reported else None
        if sighting := listing.sightings.get(job.name):
            job.id, self._known_at, self._failure, self._needs_cancel = (
                sighting.id,
                listing.asked,
                None,
                False,
            )
            if sighting.has_ended:
                return self._gone(
                    f"its job ended ({sighting.detail})" if sighting.detail else "its job ended"
                )
            if sighting.detail and not is_active:
                return {"state": "submitted", "job": job.id, "reason": sighting.detail}
            return {"state": "submitted", "job": job.id}
        if self._failure and self._is_refusal:
            return self._failure
        why = listing.trouble or (self._failure["reason"] if self._failure else "the status query omits it")
        # An active pilot is never written off: it ends with its agents, or its walltime.
        if not is_active and now - self._known_at > (limit := self._launcher.config.write_off_after):
            self._needs_cancel = True
            return self._gone(f"written off, as its job was unknown for {limit:g} s: {why}")
        return {"state": "unknown", "reason": f"its job's status is unknown: {why}"}

    def _gone(self, reason: str) -> JobStatus:
        stderr = self._launcher.stderr(self.job) or (self._failure.get("stderr", "") if self._failure else "")
        return {"state": "gone", "reason": reason, "stderr": stderr}

    async def _report(self, status: JobStatus) -> None:
        # The service does not believe `gone` while an agent is connected, so it is said again.
        is_due = (
            status["state"] == "gone" and time.monotonic() > self._reported_at + _REPORT_GONE_AGAIN_SECONDS
        )
        if status != self._reported or is_due:
            await self._client.report_job(self._id, self.job.name, status)
            if status["state"] == "gone" and status != self._reported:
                log.info("pilot %d: %r", self._id, status.get("reason", "it was never submitted"))
            self._reported, self._reported_at = status, time.monotonic()

    async def _cancel(self) -> None:
        if self.job.id:
            try:
                await asyncio.to_thread(self._launcher.cancel, self.job)
            except CommandFailed as error:
                log.warning("pilot %d: %s: %r", self._id, error, error.stderr)
            self._poller.hurry()
