"""Keeps one stream of one attempt: in memory while it is short, then in files."""

from base64 import b64encode
from pathlib import Path

from pilotage.agent.folder import SPOOL, Folder
from pilotage.protocol.channel import Output, Run
from pilotage.protocol.limits import MAX_INLINE_OUTPUT, MAX_KEPT_OUTPUT
from pilotage.protocol.units import Stream

_PEEK_BYTES = 2**18


class Capture:
    def __init__(self, folder: Folder, run: Run, stream: Stream) -> None:
        self._folder, self._stem = folder, f"{folder.place_of(run)}.{stream}"
        self._inline = b""
        self.kept = 0  # bytes, without the overflow
        self.spool: Path | None = None
        self._overflow: Path | None = None

    def add(self, data: bytes) -> None:
        """Files are open only meanwhile, so output that waits for its upload holds no descriptor."""
        if not self.spool:
            if self.kept + len(data) <= MAX_INLINE_OUTPUT:
                self._inline += data
                self.kept += len(data)
                return
            self._folder.make()
            self.spool = self._new_file(SPOOL, self._inline)
            self._inline = b""
        room = MAX_KEPT_OUTPUT - self.kept
        if room:
            self.kept += _append(self.spool, data[:room])
        if len(data) > room:
            self._overflow = self._overflow or self._new_file(".overflow", b"")
            _append(self._overflow, data[room:])

    def peek(self, offset: int) -> bytes:
        if not self.spool:
            return self._inline[offset:]
        try:
            with self.spool.open("rb") as file:
                file.seek(offset)
                return file.read(_PEEK_BYTES)
        except OSError:
            return b""

    def inline(self) -> Output:
        return {"data": b64encode(self._inline).decode()}

    def uploaded(self, blob: str) -> Output:
        self._remove(self.spool)
        return {"blob": blob, "overflow": str(self._overflow)} if self._overflow else {"blob": blob}

    def left_on_node(self) -> Output:
        """For a spool that could not be uploaded."""
        assert self.spool
        try:
            files = [self.spool.rename(self._stem), self._overflow]
        except OSError:
            files = [self._overflow]
        return {"overflow": ", ".join(str(file) for file in files if file)} if any(files) else {}

    def discard(self) -> None:
        self._remove(self.spool)
        self._remove(self._overflow)

    def _new_file(self, suffix: str, content: bytes) -> Path:
        path = Path(self._stem + suffix)
        path.write_bytes(content)
        return path

    @staticmethod
    def _remove(file: Path | None) -> None:
        if file:
            file.unlink(missing_ok=True)


def _append(path: Path, data: bytes) -> int:
    with path.open("ab") as file:
        return file.write(data)
