"""The agents' channel, and the calls that agents make beside it."""

import asyncio
from contextlib import suppress

from pydantic_core import to_json
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from pilotage.protocol.channel import CHANNEL_PATH, Refusal
from pilotage.protocol.problems import PilotageError, Unavailable
from pilotage_service.api import limits
from pilotage_service.api.auth import Admits, AsAgent, Call
from pilotage_service.api.routing import new_router, refuse
from pilotage_service.core.nodes import agents
from pilotage_service.engine.channel import AgentChannel

router = new_router("agents")


@router.post("/agents/{id}/goodbye")
async def say_goodbye(call: AsAgent, id: str) -> dict[str, str]:
    """Say that an agent is dead and all its processes are gone, so that its units need not wait."""
    await call.leader.call(agents.say_goodbye, call.token, id)
    return {"id": id}


async def _connect(socket: WebSocket) -> None:
    try:
        call = Admits("agent").admit(socket.scope, socket.receive)
    except PilotageError as error:
        await socket.send_denial_response(await refuse(error, socket.scope))
        return
    with suppress(WebSocketDisconnect, TimeoutError):
        await socket.accept()
        try:
            await _converse(call, socket)
        except PilotageError as error:
            refusal: Refusal = {"refused": str(error), "retry": error.status == 503}
            await socket.send_bytes(to_json(refusal))
        await socket.close()


async def _converse(call: Call, socket: WebSocket) -> None:
    opened = call.leader.state.last_channel
    hello = await asyncio.wait_for(call.first_of(_frame(socket)), limits.HELLO_SECONDS)
    call.check_token()
    channel = AgentChannel(call.leader, call.token, hello, opened)

    async def listen() -> None:
        while True:
            message = await _frame(socket)
            call.check_token()
            if channel.outbox.qsize() > limits.MAX_UNREAD_ORDERS:
                raise Unavailable("the agent does not read its orders")
            channel.receive(message)

    async def speak() -> None:
        await call.leader.committed()
        await socket.send_bytes(channel.welcome)
        while orders := await channel.outbox.get():
            await socket.send_bytes(orders)

    try:
        await call.first_of(listen(), speak())
    finally:
        channel.close()


async def _frame(socket: WebSocket) -> bytes:
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return message.get("bytes") or (message.get("text") or "").encode()


router.routes.append(WebSocketRoute(CHANNEL_PATH, _connect))
