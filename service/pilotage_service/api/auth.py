"""Who is calling, and which roles a route admits."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Security
from fastapi.security import HTTPBearer
from starlette.types import Receive, Scope

from pilotage.protocol.problems import Forbidden, Invalid, TooLarge, TooMany, Unauthorized, Unavailable
from pilotage.protocol.tokens import Role
from pilotage_service.api.limits import most_streams
from pilotage_service.core import sessions, tokens
from pilotage_service.core.rows import TokenRow
from pilotage_service.engine.leader import Leader

T = TypeVar("T")

VIEWERS: tuple[Role, ...] = ("viewer", "monitor", "user", "scheduler", "site")

_REVOKED = "the token was revoked"
_SESSION_VERBS = ("drain", "undrain", "exclude", "include", "cancel", "retry", "explain")


@dataclass(slots=True)
class Call:
    """An authenticated request."""

    leader: Leader
    token: TokenRow
    headers: dict[bytes, bytes]
    receive: Receive
    secret: str  # the token's own, or that of a code or a session that stands for it
    in_session: bool

    def header(self, name: str) -> str | None:
        value = self.headers.get(name.encode())
        return None if value is None else value.decode("latin-1")

    @property
    def is_revoked(self) -> bool:
        if self.in_session and not sessions.is_open(self.leader.state, self.secret):
            return True
        return self.leader.state.tokens.get(self.token.hash) is not self.token

    def check_token(self) -> None:
        if self.is_revoked:
            raise Unauthorized(_REVOKED)

    def check_room(self) -> None:
        """Before a stream or a wait begins."""
        if self.leader.outlets.streams[self.token.name] >= (most := most_streams()):
            raise TooMany(f"{self.token.name} already has the most open streams and waits, {most:,}")

    async def body(self, limit: int) -> AsyncIterator[bytes]:
        promised, size = int(self.headers.get(b"content-length", 0)), 0
        while max(promised, size) <= limit:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise Invalid("the body was cut short")
            self.check_token()  # the head may have come long ago
            size += len(message["body"])
            if size <= limit:
                yield message["body"]
                if not message["more_body"]:
                    return
        raise TooLarge(f"the body is larger than the limit of {limit:,} bytes")

    async def disconnection(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass

    async def while_connected(self, work: Awaitable[T], *, is_stream: bool = True) -> T:
        """Give the work up when the client goes away. A stream or a wait has no end of its own."""

        async def gone() -> T:
            await self.disconnection()
            raise Unavailable("the client went away")

        task, streams = asyncio.ensure_future(work), self.leader.outlets.streams
        if not is_stream:
            return await self.first_of(task, gone())
        with ExitStack() as stack:
            stack.callback(task.cancel)
            self.check_room()
            streams[self.token.name] += 1
            stack.callback(streams.subtract, [self.token.name])
            return await self.first_of(task, gone())

    async def first_of(self, *works: Awaitable[T]) -> T:
        """What the first to end gives, unless the token is revoked before that."""
        tasks = [asyncio.ensure_future(work) for work in works]
        try:
            self.check_token()
            with self.leader.outlets.revocation(self.token.hash) as revoked:
                ends: list[asyncio.Future[Any]] = [*tasks, revoked]
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            if first := next((task for task in tasks if task.done()), None):
                return first.result()
            raise Unauthorized(_REVOKED)
        finally:
            for task in tasks:
                if not task.cancel() and not task.cancelled():
                    task.exception()  # or asyncio would log it


class Admits(HTTPBearer):
    """The roles, beside `admin`, that may use a route. To FastAPI it describes the bearer scheme."""

    def __init__(self, *roles: Role, stand_in: sessions.Kind = "session") -> None:
        super().__init__(scheme_name="token")
        self.roles: tuple[Role, ...] = (*roles, "admin")
        self._stand_in = stand_in

    def admit(self, scope: Scope, receive: Receive) -> Call:
        headers = dict(scope["headers"])
        scheme, _, secret = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthorized("this call needs the header 'Authorization: Bearer TOKEN'")
        leader: Leader = scope["engine"].leader
        token, in_session = self._authenticate(leader, scope, secret := secret.strip())
        if token.role not in self.roles:
            needed = " or ".join(self.roles)
            raise Forbidden(f"{token.name} has the role {token.role}, and this call needs {needed}")
        scope["token"] = token  # its connection now gives way to no other
        return Call(leader, token, headers, receive, secret, in_session)

    def _authenticate(self, leader: Leader, scope: Scope, secret: str) -> tuple[TokenRow, bool]:
        try:
            return tokens.authenticate(leader.state, secret), False
        except Unauthorized:
            if not (token := leader.apply(sessions.find, self._stand_in, secret)):
                raise
        verb = scope["path"].rpartition("/")[2]
        method = scope.get("method")
        if not (
            method == "GET" or (method == "POST" and verb in _SESSION_VERBS) or scope["path"] == "/v1/session"
        ):
            raise Forbidden("a session may do only what the dashboard does; this call needs a token")
        return token, self._stand_in == "session"


AsViewer = Annotated[Call, Security(Admits(*VIEWERS))]
AsMonitor = Annotated[Call, Security(Admits("monitor"))]
AsUser = Annotated[Call, Security(Admits("user"))]
AsScheduler = Annotated[Call, Security(Admits("scheduler"))]
AsAgent = Annotated[Call, Security(Admits("agent"))]
AsSite = Annotated[Call, Security(Admits("site"))]
AsUserOrSite = Annotated[Call, Security(Admits("user", "site"))]
AsUserOrAgent = Annotated[Call, Security(Admits("user", "agent"))]
AsAgentOrSite = Annotated[Call, Security(Admits("agent", "site"))]
AsAdmin = Annotated[Call, Security(Admits())]
