"""One agent's connection, apart from its socket."""

import asyncio
from binascii import a2b_base64
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from pilotage.protocol.channel import PROTOCOL_VERSION, Hello, Report
from pilotage.protocol.problems import Invalid, Unavailable
from pilotage.protocol.text import quoted
from pilotage.protocol.validation import validate
from pilotage_service.core.nodes import agents, reports
from pilotage_service.core.rows import TokenRow
from pilotage_service.engine.leader import Leader
from pilotage_service.engine.outlets import Outbox

_HELLO, _REPORT = TypeAdapter(Hello), TypeAdapter(Report)


class AgentChannel:
    """Send `welcome` once the leader has committed, and then what comes out of `outbox`."""

    def __init__(self, leader: Leader, caller: TokenRow, hello: bytes, opened: int) -> None:
        _check_version(hello)
        self._leader = leader
        greeting = validate(_HELLO, hello)
        leader.apply(agents.check_not_overtaken, greeting["agent"], opened)
        self._agent, welcome = leader.apply(agents.greet, caller, greeting, leader.settings.lost_after)
        self._id = self._agent.channel
        self.welcome = to_json(welcome)
        self.outbox: Outbox = asyncio.Queue()
        leader.outlets.channels[self._id] = self.outbox

    def receive(self, message: bytes) -> None:
        report = validate(_REPORT, message)
        self._leader.apply(reports.receive, self._agent, self._id, report)
        for peeked in report.get("peeked", ()):
            if (answer := self._leader.outlets.peeks.get((self._id, peeked["id"]))) and not answer.done():
                try:
                    answer.set_result(a2b_base64(peeked["data"]))
                except ValueError:
                    raise Invalid("peeked data is not base64") from None

    def close(self) -> None:
        outlets = self._leader.outlets
        del outlets.channels[self._id]
        for (channel, _), answer in outlets.peeks.items():
            if channel == self._id and not answer.done():
                answer.set_result(b"")
        with suppress(Unavailable):
            self._leader.apply(agents.disconnect, self._agent, self._id)


def _check_version(hello: bytes) -> None:
    """Before anything else, since another version's hello may have another shape."""
    version: Any = PROTOCOL_VERSION
    with suppress(ValueError, TypeError, KeyError):
        version = from_json(hello)["protocol"]
    if version != PROTOCOL_VERSION:
        raise Invalid(
            f"the agent speaks protocol {quoted(version)}, and this service speaks {PROTOCOL_VERSION}"
        )
