import json

import pytest

from pilotage import AsyncClient, Client
from pilotage.protocol.problems import Forbidden, Unauthorized
from pilotage.sdk.follower import Subscription
from pilotage.sdk.locator import Locator
from tests.rig.api import inventory


def next_change(messages):
    return next(message for message in messages if message["type"] != "bookmark")


def test_it_notices_a_paused_service_and_goes_on_from_its_cursor(service):
    service.load(inventory("n[1-4]", "0-3"))
    snapshot, breaks = None, []

    def wake_the_service(error):
        if snapshot:  # on a busy machine, the first try may time out too
            breaks.append(str(error))
            service.resume()
            service.do("online", "n2")

    with Client(service.url, service.token) as client:
        messages = client.acquire(silence=1, on_break=wake_the_service)
        snapshot = next(messages)
        service.pause()
        delta = next_change(messages)
    assert breaks[0] == f"{service.url} was silent for 1 s"
    assert (delta["type"], delta["seq"], delta["up"]) == ("delta", snapshot["seq"] + 1, "1")


async def test_it_goes_on_from_its_cursor_after_a_kill(service):
    service.load(inventory("n[1-4]", "0-3"))
    async with AsyncClient(home=service.home) as client:
        messages = client.acquire()
        snapshot = await anext(messages)
        service.kill()
        service.start().do("online", "n3")
        delta = await anext(message async for message in messages if message["type"] != "bookmark")
        await messages.aclose()
    assert (delta["type"], delta["seq"], delta["up"]) == ("delta", snapshot["seq"] + 1, "2")


def test_it_stops_when_its_token_is_revoked_or_may_not_read(shared_service):
    with Client(home=shared_service.home) as admin:
        with Client(shared_service.url, admin.create_token("s", "viewer")["token"]) as viewer:
            messages = viewer.acquire()
            next(messages)
            admin.revoke_token("s")
            with pytest.raises(Unauthorized):
                next_change(messages)
        with (
            Client(shared_service.url, admin.create_token("a", "agent")["token"]) as agent,
            pytest.raises(Forbidden),
        ):
            next(agent.acquire())


def test_only_whole_lines_count():
    subscription = Subscription("/stream", Locator("http://127.0.0.1:1", "token"))  # nothing is sent
    first = {"cursor": "one", "text": "a\u2028b"}
    line = json.dumps(first, ensure_ascii=False).encode() + b"\n"
    chunks = [bytes([byte]) for byte in line + b'{"cursor": "two"']
    assert [message for chunk in chunks for message in subscription.messages(chunk)] == [first]
    _, request = next(subscription.tries())
    assert request.url.params["after"] == "one"
    assert list(subscription.messages(line)) == [first]
