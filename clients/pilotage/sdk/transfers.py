"""Moves files to and from the service: in bounded memory, verified, and on after a break.

Every call blocks, and threads may share a `Transfers`. It uses `http.client`, which reads straight into
one large buffer, and costs a fraction of what httpx does to import and for each request.
"""

import hashlib
import io
import json
import math
import os
import socket
import threading
import time
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import BinaryIO, TypeVar
from urllib.parse import urlsplit

from pilotage.protocol.problems import Invalid, PilotageError, Unavailable
from pilotage.sdk.dialing import dial
from pilotage.sdk.locator import Endpoint, Locator
from pilotage.sdk.lookout import Wait
from pilotage.sdk.pauses import CONNECT_SECONDS, IDLE_SECONDS, pauses

T = TypeVar("T")

# Is told how many bytes are through, often, and also between tries. It may raise, to stop.
Progress = Callable[[int], None]

_BUFFER_BYTES = 2**20
_SILENT_SECONDS = 120.0  # the service may be flushing a large file
_DAMAGED_TRIES = 3


def _unwatched(done: int) -> None:
    pass


def hash_file(path: str | Path, progress: Progress = _unwatched) -> tuple[str, int]:
    """Its SHA-256, and its size."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return copy_and_hash(file, None, os.fstat(file.fileno()).st_size, progress)


def copy_and_hash(
    source: io.RawIOBase, target: BinaryIO | None, size: int, progress: Progress = _unwatched
) -> tuple[str, int]:
    """The SHA-256 and the size of all that `source` holds, which is expected to be `size` bytes."""
    digest = hashlib.sha256()
    done = _pour(source.readinto, target, size, digest.update, progress)
    return digest.hexdigest(), done


class Transfers:
    """A transfer is tried until the service has been unavailable for `patience` seconds.

    A refusal raises its `PilotageError`. A fault of a local file, such as a full disk, raises `OSError`.
    A `route` is a URL's path and query, already quoted.
    """

    def __init__(self, locator: Locator, patience: float = math.inf) -> None:
        self._locator, self._patience = locator, patience
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._idle: list[tuple[Endpoint, HTTPConnection, float]] = []
        self._busy: set[HTTPConnection] = set()

    def __enter__(self) -> "Transfers":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Also breaks off the transfers of other threads."""
        self._closed.set()
        with self._lock:
            for connection in self._busy:
                with suppress(OSError, AttributeError):  # it may be closing just now
                    connection.sock.shutdown(socket.SHUT_RDWR)
            while self._idle:
                self._idle.pop()[1].close()

    def upload(
        self, source: str | Path, hash: str, *, workload: int | None = None, progress: Progress = _unwatched
    ) -> None:
        """An agent names the `workload`. If the file no longer has this hash, the service refuses it."""
        route = f"/v1/blobs/{hash}" + ("" if workload is None else f"?workload={workload}")
        with Path(source).open("rb") as file:
            self._persist("PUT", route, file, _skip_body, progress)

    def download(
        self,
        route: str,
        hash: str,
        target: str | Path,
        *,
        executable: bool = False,
        progress: Progress = _unwatched,
    ) -> None:
        """`target` appears, or is replaced, only once it is whole and verified. Its folder must exist."""
        part = Path(target).with_name(f".{os.urandom(8).hex()}.part")
        try:
            descriptor = os.open(part, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if executable else 0o666)
            with os.fdopen(descriptor, "wb") as file:
                self._download(route, hash, file, progress)
            part.replace(target)
        except BaseException:
            part.unlink(missing_ok=True)
            raise

    def read(self, route: str, hash: str, *, progress: Progress = _unwatched) -> bytes:
        """Downloads a small file into memory."""
        self._download(route, hash, memory := io.BytesIO(), progress)
        return memory.getvalue()

    def read_small(self, route: str, progress: Progress) -> dict[str, bytes]:
        """The files of a `SmallFiles` reply, by the hashes that they turn out to have."""
        reply = self._persist("GET", route, None, lambda response: _on_wire(response.read), progress)
        contents = map(b64decode, json.loads(reply)["data"].values())
        return {hashlib.sha256(content).hexdigest(): content for content in contents}

    def post(self, route: str) -> None:
        self._persist("POST", route, None, _skip_body, _unwatched)

    def _download(self, route: str, hash: str, file: BinaryIO, progress: Progress) -> None:
        digest = hashlib.sha256()

        def start_over() -> None:
            nonlocal digest
            if file.tell():
                digest = hashlib.sha256()
                file.seek(0)
                file.truncate()

        def the_rest() -> dict[str, str]:
            return {"Range": f"bytes={file.tell()}-"} if file.tell() else {}

        def receive(response: HTTPResponse) -> str:
            if response.status != HTTPStatus.PARTIAL_CONTENT:
                start_over()
            size, had = _BUFFER_BYTES if response.length is None else response.length, file.tell()
            read_into = partial(_on_wire, response.readinto)
            _pour(read_into, file, size, digest.update, lambda done: progress(had + done))
            if response.length:
                raise Unavailable("the connection broke")
            return digest.hexdigest()

        for _ in range(_DAMAGED_TRIES):
            found = self._persist("GET", route, None, receive, lambda _: progress(file.tell()), the_rest)
            if found == hash:
                return
            start_over()
        raise Invalid(f"what arrived has the SHA-256 {found}, not {hash}")

    def _persist(
        self,
        method: str,
        route: str,
        body: BinaryIO | None,
        receive: Callable[[HTTPResponse], T],
        progress: Progress,
        headers: Callable[[], dict[str, str]] = dict,
    ) -> T:
        between, deadline = pauses(), None
        while True:
            progress(0)
            try:
                failure = Unavailable("the service does not answer")
                for endpoint in self._locator.endpoints():
                    try:
                        with self._locator.lookout.waiting_for(endpoint) as wait:
                            return self._exchange(wait, method, route, headers(), body, receive, progress)
                    except Unavailable as error:
                        failure = Unavailable(f"{endpoint.url}: {error}")
                raise failure
            except Unavailable:
                deadline = deadline or time.monotonic() + self._patience
                if time.monotonic() >= deadline or self._closed.wait(next(between)):
                    raise

    def _exchange(
        self,
        wait: Wait,
        method: str,
        route: str,
        headers: dict[str, str],
        body: BinaryIO | None,
        receive: Callable[[HTTPResponse], T],
        progress: Progress,
    ) -> T:
        endpoint = wait.endpoint
        connection, is_reusable = self._connection_to(endpoint), False
        try:
            wait.uses(connection, connection.sock)
            if self._closed.is_set():
                raise Unavailable("the transfer was broken off")
            size = os.fstat(body.fileno()).st_size if body else 0
            headers = endpoint.headers | headers | {"Content-Length": str(size)}
            _on_wire(connection.request, method, urlsplit(endpoint.url).path + route, None, headers)
            with suppress(Unavailable):  # a refusal may come before the end of the body, and says why
                for piece in _pieces(body, size, progress) if body else ():
                    _on_wire(connection.send, piece)
            with _on_wire(connection.getresponse) as response:
                if response.status >= 300:
                    raise _refusal(response)
                received = receive(response)
            is_reusable = not response.will_close
            return received
        finally:
            with self._lock:
                self._busy.remove(connection)
                if is_reusable and not self._closed.is_set():
                    self._idle.append((endpoint, connection, time.monotonic()))
                else:
                    connection.close()

    def _connection_to(self, endpoint: Endpoint) -> HTTPConnection:
        with self._lock:
            while self._idle:
                reaches, connection, since = self._idle.pop()
                if reaches == endpoint and time.monotonic() - since < IDLE_SECONDS:
                    self._busy.add(connection)
                    return connection
                connection.close()
        connection = _on_wire(dial, endpoint, CONNECT_SECONDS)
        connection.sock.settimeout(_SILENT_SECONDS)
        with self._lock:
            self._busy.add(connection)
        return connection


def _on_wire(call: Callable[..., T], *arguments: object) -> T:
    """Tells a fault of the network from one of a file: both are an `OSError`."""
    try:
        return call(*arguments)
    except (OSError, HTTPException) as error:
        raise Unavailable(str(error) or "the connection broke") from None


def _pour(
    read_into: Callable[[memoryview], int | None],
    target: BinaryIO | None,
    size: int,
    digest: Callable[[memoryview], None],
    progress: Progress,
) -> int:
    done, buffer = 0, memoryview(bytearray(min(size + 4096, _BUFFER_BYTES)))
    while count := read_into(buffer):
        digest(buffer[:count])
        if target:
            target.write(buffer[:count])
        progress(done := done + count)
    return done


def _pieces(file: BinaryIO, size: int, progress: Progress) -> Iterator[bytes]:
    done = file.seek(0)
    while done < size:
        if not (piece := file.read(min(size - done, _BUFFER_BYTES))):
            raise Invalid(f"{file.name} shrank while it was being sent")
        yield piece
        progress(done := done + len(piece))


def _skip_body(response: HTTPResponse) -> None:
    _on_wire(response.read)


def _refusal(response: HTTPResponse) -> PilotageError:
    otherwise = f"the service answered {response.status} {response.reason}"
    return PilotageError.of_reply(response.status, _on_wire(response.read, 2**16), otherwise)
