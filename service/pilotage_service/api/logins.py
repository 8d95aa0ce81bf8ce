"""Slows failed logins down. A valid token is never held up, so nobody can lock others out."""

import asyncio
import logging
import math
import time

from starlette.types import Scope

from pilotage_service.api import limits

log = logging.getLogger("pilotage")

_QUIET_SECONDS = 60  # between two lines of the log


class FailedLogins:
    def __init__(self) -> None:
        self._count = 0
        self._counted_since = self._logged_at = -math.inf

    async def note(self, scope: Scope) -> None:
        """Returns when the refusal may be sent. It stays a 401, which tells a client to give up."""
        now = time.monotonic()
        if now >= self._counted_since + 1:
            self._count, self._counted_since = 0, now
        self._count += 1
        if self._count > limits.MAX_FAILED_LOGINS:
            if now >= self._logged_at + _QUIET_SECONDS:
                self._logged_at = now
                log.warning("slowing down failed logins", extra={"latest": (scope["client"] or [""])[0]})
            await asyncio.sleep(limits.FAILED_LOGIN_DELAY)


failed_logins = FailedLogins()
