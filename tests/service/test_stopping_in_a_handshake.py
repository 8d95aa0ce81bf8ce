"""An agent that dials in just as the service stops."""

import asyncio
import socket

from starlette.responses import Response
from starlette.websockets import WebSocket
from uvicorn import Config
from uvicorn.server import ServerState
from websockets.client import ClientProtocol
from websockets.uri import parse_uri

from pilotage_service.api.websocket import WebSocketProtocol


async def test_its_refusal_logs_no_error(caplog):
    async def refuse(scope, receive, send):
        await WebSocket(scope, receive, send).send_denial_response(Response(status_code=503))

    state, (ours, theirs) = ServerState(), socket.socketpair()
    with theirs:
        _, protocol = await asyncio.get_running_loop().connect_accepted_socket(
            lambda: WebSocketProtocol(Config(refuse, log_config=None), state, {}), ours
        )
        protocol.data_received(ClientProtocol(parse_uri("ws://127.0.0.1/")).connect().serialize())
        protocol.shutdown()
        assert await asyncio.gather(*state.tasks) == [None]
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
