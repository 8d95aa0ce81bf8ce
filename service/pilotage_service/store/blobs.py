"""Files by their SHA-256, in a folder or behind an fsspec URL. All I/O runs in threads."""

import asyncio
import errno
import hashlib
import os
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

from pilotage.protocol.problems import Invalid, NotFound, PilotageError
from pilotage_service.core.units.files import HASH

_CHUNK_BYTES = 2**20
_ABANDONED_SECONDS = 86_400
_NOTE = "leader"


class Arrival(NamedTuple):
    """A whole and verified file that is not yet in its place."""

    path: str
    hash: str
    size: int


class Blobs:
    def __init__(self, url: str) -> None:
        self._url = url
        self._is_local = "://" not in url or url.startswith("file://")

    @cached_property
    def _files(self) -> Any:
        """The store as a file system of its own. fsspec is slow to import, and often not needed."""
        from fsspec import url_to_fs
        from fsspec.implementations.dirfs import DirFileSystem

        files, root = url_to_fs(self._url)
        return DirFileSystem(root, files)

    @asynccontextmanager
    async def receive(self, hash: str, chunks: AsyncIterator[bytes]) -> AsyncIterator[Arrival]:
        """The file is dropped unless it is kept within the context."""
        path = f"incoming/{int(time.time())}-{secrets.token_hex(8)}"
        try:
            yield Arrival(path, hash, await self._write(path, hash, chunks))
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            raise PilotageError.of(
                507 if full else 503, f"the blob store failed: {error.strerror or error}"
            ) from None
        finally:
            await asyncio.to_thread(self._remove, [path])

    async def keep(self, arrival: Arrival) -> None:
        await asyncio.to_thread(self._move, arrival.path, _path(arrival.hash))

    async def size(self, hash: str) -> int:
        try:
            size: int = await asyncio.to_thread(lambda: self._files.size(_path(hash)))
        except FileNotFoundError:
            raise NotFound(f"the blob store has no file {hash}") from None
        return size

    async def read(self, hash: str, offset: int = 0) -> AsyncGenerator[bytes]:
        with await asyncio.to_thread(lambda: self._files.open(_path(hash), "rb")) as file:
            file.seek(offset)
            while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                yield chunk

    async def remove(self, hashes: Iterable[str]) -> None:
        await asyncio.to_thread(self._remove, map(_path, hashes))

    async def remove_abandoned(self) -> None:
        """Drop what a service that was killed had half received."""

        def abandoned() -> Iterable[str]:
            with suppress(FileNotFoundError):
                for path in self._files.ls("incoming", detail=False):
                    if int(path.rpartition("/")[2].partition("-")[0]) < time.time() - _ABANDONED_SECONDS:
                        yield path

        await asyncio.to_thread(self._remove, abandoned())

    async def older_than(self, moment: float) -> AsyncIterator[set[str]]:
        """The hashes of the files that were stored before then, a folder at a time."""

        def in_folder(folder: str) -> Iterable[str]:
            with suppress(FileNotFoundError):
                for path in self._files.ls(folder, detail=False):
                    name = path.rpartition("/")[2]
                    if HASH.fullmatch(name) and self._files.modified(path).timestamp() < moment:
                        yield name

        for number in range(256):
            if hashes := await asyncio.to_thread(set, in_folder(f"{number:02x}")):
                yield hashes

    async def read_note(self) -> str | None:
        """What the last leader wrote, for a standby to find."""

        def read() -> str:
            self._files.fs.invalidate_cache()
            return bytes(self._files.cat_file(_NOTE)).decode(errors="replace")

        with suppress(FileNotFoundError):
            return await asyncio.to_thread(read)
        return None

    async def write_note(self, text: str) -> None:
        def write() -> None:
            self._files.makedirs("", exist_ok=True)
            self._files.pipe_file(_NOTE, text.encode())

        await asyncio.to_thread(write)

    async def _write(self, path: str, hash: str, chunks: AsyncIterator[bytes]) -> int:
        digest, size = hashlib.sha256(), 0

        def begin() -> Any:
            self._files.makedirs("incoming", exist_ok=True)
            return self._files.open(path, "wb")

        def write(parts: list[bytes]) -> None:
            for part in parts:
                digest.update(part)
                file.write(part)

        def end() -> None:
            with file:
                if self._is_local:
                    file.flush()
                    os.fsync(file.fileno())

        file = await asyncio.to_thread(begin)
        writing: asyncio.Future[None] = asyncio.ensure_future(asyncio.sleep(0))
        try:
            parts: list[bytes] = []
            async for chunk in chunks:
                parts.append(chunk)
                if (size := size + len(chunk)) // _CHUNK_BYTES > (size - len(chunk)) // _CHUNK_BYTES:
                    await writing  # one piece is written while the next arrives
                    writing, parts = asyncio.ensure_future(asyncio.to_thread(write, parts)), []
            await writing
            await asyncio.to_thread(write, parts)
        finally:
            await asyncio.wait([writing])
            await asyncio.to_thread(end)
        if digest.hexdigest() != hash:
            raise Invalid(f"the body's SHA-256 is {digest.hexdigest()}, not {hash}")
        return size

    def _move(self, source: str, target: str) -> None:
        folder = target.rpartition("/")[0]
        self._files.makedirs(folder, exist_ok=True)
        self._files.mv(source, target)
        if self._is_local:
            descriptor = os.open(f"{self._files.path}/{folder}", os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                self._files.rm_file(path)


def _path(hash: str) -> str:
    return f"{hash[:2]}/{hash}"
