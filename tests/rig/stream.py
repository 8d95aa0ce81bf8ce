"""A reader of `resource.acquire` that never reconnects, skips or repairs."""

import json


class Stream:
    """Iterate for every message until the stream ends. With `sse`, `fields` holds the last event's lines."""

    def __init__(self, http, after=None, sse=False, headers=None):
        request = http.build_request(
            "GET",
            "/v1/resource.acquire",
            params={} if after is None else {"after": after},
            headers=({} if sse else {"Accept": "application/x-ndjson"}) | (headers or {}),
        )
        self.response = http.send(request, stream=True)
        assert self.response.status_code == 200, self.response.read()
        self.fields = None
        lines = self._lines()
        self._messages = self._events(lines) if sse else map(json.loads, lines)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.response.close()

    def __iter__(self):
        return self._messages

    def next(self):
        return next(self._messages)

    def next_change(self):
        """The next message that is not a bookmark."""
        return next(message for message in self if message["type"] != "bookmark")

    def through(self, seq):
        """The snapshots and deltas up to `seq`."""
        messages = [self.next_change()]
        while messages[-1]["seq"] < seq:
            messages.append(self.next_change())
        return messages

    def _lines(self):
        rest = b""
        for chunk in self.response.iter_bytes():
            *lines, rest = (rest + chunk).split(b"\n")
            yield from (line.decode() for line in lines)

    def _events(self, lines):
        fields = {}
        for line in lines:
            if line:
                name, _, value = line.partition(":")
                fields[name] = value.removeprefix(" ")
            elif "data" in fields:
                self.fields, fields = fields, {}
                yield json.loads(self.fields["data"])


def content(message):
    """A message without its type and position."""
    return {key: value for key, value in message.items() if key not in ("type", "seq", "cursor")}
