"""Clients that record all that they see. Only the follower uses the SDK."""

import itertools
import time

import httpx

from pilotage import Client
from tests.faults.world import PATIENCE
from tests.rig.api import Api
from tests.rig.stream import Stream

SILENCE = 10  # seconds: twice the promise, since the machine may be busy
_ids = itertools.count(1)


class Caller:
    """Repeats a request, on each service in turn, until one of them gives a verdict."""

    def __init__(self, world, recorder):
        self._recorder = recorder
        self._apis = itertools.cycle([Api(url, world.token) for url in world.urls])
        self._api = next(self._apis)

    def call(self, verb, method, path, body=None, **options):
        """Gives the body of a success, and None for a refusal."""
        id = next(_ids)
        self._recorder.note("ask", id=id)
        response, in_doubt = self.request(method, path, json=body, **options)
        reply = response.json()
        fields = {"body": body, "status": response.status_code, "reply": reply, "in_doubt": in_doubt}
        self._recorder.note("call", id=id, verb=verb, path=path, **fields)
        return reply if response.is_success else None

    def get(self, path, **params):
        """Unrecorded."""
        return self.request("GET", path, params=params)[0].raise_for_status().json()

    def pages(self, path, key):
        page = self.get(path)
        yield from page[key]
        while page["next"] is not None:
            yield from (page := self.get(path, after=page["next"]))[key]

    def request(self, method, path, **options):
        """The response, and whether an earlier try may have had an effect, or may yet have one."""
        deadline = time.monotonic() + PATIENCE
        for tries in itertools.count():
            try:
                response = self._api.http.request(method, path, timeout=3, **options)
                if response.status_code not in (503, 507):
                    return response, tries > 0
            except httpx.TransportError:
                pass
            assert time.monotonic() < deadline, f"{method} {path} got no verdict in {PATIENCE} s"
            self._api = next(self._apis)
            time.sleep(0.1)
        return None


class Subscriber:
    """Never skips or repairs a message. Each `read` is one connection."""

    def __init__(self, world, recorder, name):
        self._recorder, self._name = recorder, name
        self._apis = [Api(url, world.token) for url in world.urls]
        for api in self._apis:
            api.http.timeout = SILENCE
        self.cursor = None

    def read(self, is_enough, sse=False):
        """Until `is_enough(message)`, or the end of the connection. Gives whether it was enough."""
        self._note("connect", after=self.cursor)
        why = "closed"
        try:
            with Stream(self._apis[0].http, after=self.cursor, sse=sse) as stream:
                for message in stream:
                    self._note("message", message=message)
                    self.cursor = message["cursor"]
                    if is_enough(message):
                        why = "enough"
                        break
        except httpx.ReadTimeout:
            why = "silent"
        except (httpx.TransportError, AssertionError):  # the second is a refusal, as a standby's is
            pass
        self._note("disconnect", why=why)
        if why != "enough":
            self._apis.reverse()
            time.sleep(0.1)
        return why == "enough"

    def _note(self, kind, **fields):
        self._recorder.note(kind, reader=self._name, **fields)


def follow(world, recorder, stopping):
    """The SDK hides its reconnections, so all that it yields counts as one connection."""
    with Client(world.urls, world.token) as client:
        recorder.note("connect", reader="sdk", after=None)
        for message in client.acquire(on_break=lambda error: None):
            recorder.note("message", reader="sdk", message=message)
            if stopping.is_set():
                return
