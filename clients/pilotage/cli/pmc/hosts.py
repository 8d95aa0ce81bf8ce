"""The master's end of the hosts: it starts the one that is here, and invites the others."""

import hmac
import json
import os
import secrets
import shutil
import socket
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self

from pilotage.cli.pmc.options import Options
from pilotage.cli.pmc.ranks import Place
from pilotage.cli.pmc.wire import INVITATION, MEETING_SECONDS, Event, Invitation, Offer, Terms, send
from pilotage.protocol.access import read_access, write_private
from pilotage.protocol.problems import PilotageError, Unavailable

_GREETING_SECONDS = 5.0


class Host:
    def __init__(self, channel: socket.socket, lines: BinaryIO) -> None:
        self._channel, self._lines = channel, lines
        if not (line := lines.readline()):
            raise PilotageError("a host left before it had joined")
        self.offer = Offer(*json.loads(line))

    def begin(self, terms: Terms) -> None:
        send(self._channel, terms)

    def listen(self, on_events: Callable[[Offer, list[Event]], None]) -> None:
        """Until it leaves, and then raises why."""
        for line in self._lines:
            if isinstance(message := json.loads(line), str):
                raise PilotageError(f"on {self.offer.host}, {message}")
            on_events(self.offer, [Event(*fields) for fields in message])
        raise PilotageError(f"the agent on {self.offer.host} has left")


class Hosts:
    """Make it before any thread, since it forks: the agent then loads while the service does."""

    def __init__(self, options: Options, place: Place) -> None:
        self._options, self._place = options, place
        self.home = Path(tempfile.mkdtemp(prefix="pilotage-pmc-"))  # of the service, and the agent here
        self._channels: list[socket.socket] = []
        self._child, self.began = 0, time.time()
        if place.workers != 0:
            ours, theirs = socket.socketpair()
            self._channels.append(ours)
            self._child = os.fork()
            if not self._child:
                ours.close()
                _become_host(options, place, theirs, self.home)
            theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        shutil.rmtree(self.home, ignore_errors=True)

    def meet(self) -> list[Host]:
        """In the order of their ranks. The service must be running."""
        hosts = [Host(channel, channel.makefile("rb")) for channel in self._channels]
        if self._place.spans_hosts:
            path, secret = self._options.beside_dag(INVITATION), secrets.token_urlsafe()
            access = read_access(self.home)
            assert access
            with socket.create_server((socket.gethostname(), 0), backlog=4096) as listener:
                host, port = socket.gethostname(), listener.getsockname()[1]
                write_private(
                    path, json.dumps(Invitation(host=host, port=port, secret=secret, access=access)).encode()
                )
                try:
                    hosts += self._admit(listener, secret)
                finally:
                    path.unlink()
        return sorted(hosts, key=lambda host: host.offer.rank)

    def dismiss(self) -> None:
        """Each stops its tasks, and leaves."""
        for channel in self._channels:
            with suppress(OSError):
                channel.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.dismiss()
        for channel in self._channels:
            with channel, suppress(OSError):
                while channel.recv(2**16):
                    pass
        self._channels.clear()
        if self._child:
            os.waitpid(self._child, 0)
            self._child = 0

    def _admit(self, listener: socket.socket, secret: str) -> list[Host]:
        hosts: list[Host] = []
        missing, deadline = self._place.size - self._place.on_host, time.monotonic() + MEETING_SECONDS
        greeting = json.dumps(secret).encode() + b"\n"
        listener.settimeout(1)
        while missing > 0:
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"{missing} of {self._place.size} ranks did not reach {listener.getsockname()[0]}: "
                    "every host must see the DAG's folder, and reach this one at its host name's address"
                )
            with suppress(OSError):  # nobody came, or a stranger did
                channel = listener.accept()[0]
                channel.settimeout(_GREETING_SECONDS)
                lines = channel.makefile("rb")
                if hmac.compare_digest(lines.readline(len(greeting)), greeting):
                    channel.settimeout(None)
                    self._channels.append(channel)
                    hosts.append(Host(channel, lines))
                    missing -= hosts[-1].offer.workers
        return hosts


def _become_host(options: Options, place: Place, channel: socket.socket, home: Path) -> None:
    try:
        os.setsid()  # signals are for the master, which then dismisses it
        from pilotage.cli.pmc.host import serve

        serve(options, place, channel, home)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)
