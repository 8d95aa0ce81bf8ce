"""The lookout, on the event loop that agents use."""

import asyncio
import socket

import uvloop

from pilotage.sdk.locator import Locator


def test_it_hangs_up_a_socket_of_uvloop(shared_service):
    async def wait_for_a_frozen_leader(port):
        locator = Locator([f"http://127.0.0.1:{port}", shared_service.url], shared_service.token)
        with locator.lookout.waiting_for(next(locator.endpoints())) as wait:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            wait.uses(writer, writer.get_extra_info("socket"))
            try:
                return await asyncio.wait_for(reader.read(), 30)
            finally:
                writer.close()

    with socket.create_server(("127.0.0.1", 0)) as frozen:
        assert uvloop.run(wait_for_a_frozen_leader(frozen.getsockname()[1])) == b""
