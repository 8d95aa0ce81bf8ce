"""Services and commands under a cap on memory and processor time, and a bare connection to one."""

import json
import socket
import sys
from contextlib import suppress

from websockets.frames import Frame, Opcode

from pilotage.protocol.channel import CHANNEL_PATH

_SCRIPT = """
import resource, runpy, sys
from pilotage_service.api import limits
vars(limits).update({limits})
resource.setrlimit(resource.RLIMIT_DATA, ({mebibytes} * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, ({seconds},) * 2)
resource.setrlimit(resource.RLIMIT_NOFILE, {files} or resource.getrlimit(resource.RLIMIT_NOFILE))
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def capped(mebibytes=1024, seconds=60, files=None, **limits):
    """A `wrapper`. `files` is the soft and the hard limit; keywords replace those of `api/limits.py`."""
    script = _SCRIPT.format(mebibytes=mebibytes, seconds=seconds, files=files, limits=limits)
    return [sys.executable, "-c", script]


def head(method, path, token=None, **headers):
    headers = {"Host": "test", **({"Authorization": f"Bearer {token}"} if token else {}), **headers}
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items()]
    return f"{method} {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()


class Wire:
    """Sends what it is given, and reads only when asked."""

    def __init__(self, service, data=b""):
        self.socket = socket.create_connection(("127.0.0.1", service.port), timeout=30)
        self._read = b""
        self.send(data)

    def send(self, data):
        """Whether the service still took it."""
        with suppress(ConnectionError):
            self.socket.sendall(data)
            return True
        return False

    def until(self, mark):
        while mark not in self._read:
            chunk = self.socket.recv(2**16)
            assert chunk, f"closed after {self._read[-500:]}"
            self._read += chunk
        return self._read

    def status(self):
        return int(self.until(b"\r\n").split()[1])

    def rest(self):
        """All that comes until the service closes it."""
        with suppress(ConnectionError):
            while chunk := self.socket.recv(2**16):
                self._read += chunk
        return self._read

    def close(self):
        self.socket.close()


def channel(service, token, hello=None, path=CHANNEL_PATH):
    """An agent's channel, once it is accepted."""
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec_WebSocket_Version": 13}
    wire = Wire(service, head("GET", path, token, Sec_WebSocket_Key="A" * 22 + "==", **upgrade))
    if hello is not None:
        assert wire.status() == 101
        wire.send(frame(hello))
    return wire


def frame(message):
    return Frame(Opcode.BINARY, json.dumps(message).encode()).serialize(mask=True)
