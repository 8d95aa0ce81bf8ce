"""A TCP proxy on loopback, to put a bad network between a server and its clients."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    """Runs inside a `with`. `url` is the given URL, by way of the proxy."""

    def __init__(self, url):
        parts = urlsplit(url)
        self._target = (parts.hostname, parts.port or 5432)
        self._listener = socket.create_server(("127.0.0.1", 0))
        user, at, _ = parts.netloc.rpartition("@")
        self.url = parts._replace(netloc=f"{user}{at}127.0.0.1:{self._listener.getsockname()[1]}").geturl()
        self.holding = threading.Event()  # set once `hold` has caught its bytes
        self._released = threading.Event()
        self._marker, self._hold_reply = None, False
        self._refusing = False
        self._sockets = []

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cut()
        _shut(self._listener)
        self._listener.close()

    def hold(self, containing=b"", reply=False):
        """Until `restore`, delay each request that holds these bytes or, with `reply`, the answer to it."""
        self.holding.clear()
        self._released.clear()
        self._marker, self._hold_reply = containing, reply

    def cut(self):
        """Drop every connection with what it was holding, and refuse new ones until `restore`."""
        self._refusing = True
        while self._sockets:
            _shut(self._sockets.pop())
        self._released.set()

    def restore(self):
        self._marker, self._refusing = None, False
        self._released.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            self._sockets += [client, server]
            if self._refusing:
                return
            reply_is_held = threading.Event()

            def holds_request(data):
                caught = self._marker is not None and self._marker in data
                if caught and self._hold_reply:
                    reply_is_held.set()
                return caught and not self._hold_reply

            def holds_reply(_):
                return reply_is_held.is_set() and self._marker is not None

            replies = threading.Thread(target=self._pump, args=(server, client, holds_reply), daemon=True)
            replies.start()
            self._pump(client, server, holds_request)
            replies.join()

    def _pump(self, source, sink, holds):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                if holds(data):
                    self.holding.set()
                    self._released.wait()
                sink.sendall(data)
        _shut(sink)


def _shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
