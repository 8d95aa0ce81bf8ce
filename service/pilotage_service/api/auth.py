"""Who is calling, and which roles a route admits."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Security
from fastapi.security import HTTPBearer
from starlette.types import Receive, Scope

from pilotage.protocol.problems import Forbidden, Invalid, TooLarge, Unauthorized, Unavailable
from pilotage.protocol.tokens import Role
from pilotage_service.core import tokens
from pilotage_service.core.rows import TokenRow
from pilotage_service.engine.leader import Leader

T = TypeVar("T")


@dataclass(slots=True)
class Call:
    """An authenticated request."""

    leader: Leader
    token: TokenRow
    headers: dict[bytes, bytes]
    receive: Receive

    def header(self, name: str) -> str | None:
        value = self.headers.get(name.encode())
        return None if value is None else value.decode("latin-1")

    @property
    def is_revoked(self) -> bool:
        return self.leader.state.tokens.get(self.token.hash) is not self.token

    async def body(self, limit: int) -> AsyncIterator[bytes]:
        promised, size = int(self.headers.get(b"content-length", 0)), 0
        while max(promised, size) <= limit:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise Invalid("the body was cut short")
            size += len(message["body"])
            if size <= limit:
                yield message["body"]
                if not message["more_body"]:
                    return
        raise TooLarge(f"the body is larger than the limit of {limit:,} bytes")

    async def disconnection(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass

    async def while_connected(self, work: Awaitable[T]) -> T:
        """For work with no end of its own: give it up when the client goes away."""
        task, gone = asyncio.ensure_future(work), asyncio.create_task(self.disconnection())
        try:
            await asyncio.wait([task, gone], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise Unavailable("the client went away")
            return task.result()
        finally:
            task.cancel()
            gone.cancel()


class Admits(HTTPBearer):
    """The roles, beside `admin`, that may use a route. To FastAPI it describes the bearer scheme."""

    def __init__(self, *roles: Role) -> None:
        super().__init__(scheme_name="token")
        self.roles: tuple[Role, ...] = (*roles, "admin")

    def admit(self, scope: Scope, receive: Receive) -> Call:
        headers = dict(scope["headers"])
        scheme, _, secret = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthorized("this call needs the header 'Authorization: Bearer TOKEN'")
        leader: Leader = scope["engine"].leader
        token = tokens.authenticate(leader.state, secret.strip())
        if token.role not in self.roles:
            needed = " or ".join(self.roles)
            raise Forbidden(f"{token.name} has the role {token.role}, and this call needs {needed}")
        return Call(leader, token, headers, receive)


AsViewer = Annotated[Call, Security(Admits("viewer", "monitor", "user", "scheduler", "site"))]
AsMonitor = Annotated[Call, Security(Admits("monitor"))]
AsUser = Annotated[Call, Security(Admits("user"))]
AsScheduler = Annotated[Call, Security(Admits("scheduler"))]
AsAgent = Annotated[Call, Security(Admits("agent"))]
AsSite = Annotated[Call, Security(Admits("site"))]
AsUserOrSite = Annotated[Call, Security(Admits("user", "site"))]
AsUserOrAgent = Annotated[Call, Security(Admits("user", "agent"))]
AsAgentOrSite = Annotated[Call, Security(Admits("agent", "site"))]
AsAdmin = Annotated[Call, Security(Admits())]
