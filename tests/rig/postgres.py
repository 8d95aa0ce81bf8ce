"""A Postgres to make scratch databases in: a private one, or the one that PILOTAGE_TEST_DB names."""

import asyncio
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg

from tests.rig.ports import reserve_port
from tests.rig.wait import until


def sql(url, statement, *args):
    """The rows of one statement. It runs in a thread, so that async code may call it too."""

    async def fetch():
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetch(statement, *args)
        finally:
            await connection.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, fetch()).result()


def binaries():
    """The folder of the server's programs, or None. Debian keeps them off the PATH."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in installed), key=lambda path: float(path.parent.name), default=None)


def find_postgres():
    """A server to enter with `with`, or None if this machine offers none."""
    if url := os.environ.get("PILOTAGE_TEST_DB"):
        return Postgres(url)
    return PrivatePostgres() if binaries() else None


class Postgres:
    """A server that something else runs. Leaving the `with` drops the databases made in it."""

    def __init__(self, url):
        self.url = url
        self._databases = set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for url in list(self._databases):
            self.drop_database(url)

    def new_database(self, copy_of=None):
        """The URL of an empty database, or of a copy of one that nobody is connected to."""
        name = f"pilotage_test_{secrets.token_hex(6)}"
        sql(self.url, f"CREATE DATABASE {name} TEMPLATE {_name(copy_of) if copy_of else 'template0'}")
        url = urlsplit(self.url)._replace(path=f"/{name}").geturl()
        self._databases.add(url)
        return url

    def drop_database(self, url):
        self._databases.remove(url)
        sql(self.url, f"DROP DATABASE {_name(url)} WITH (FORCE)")


class PrivatePostgres(Postgres):
    """A server on loopback with default settings, so with fsync on. It runs inside the `with`."""

    def __init__(self, parent=None):
        self._parent = parent
        self.port = reserve_port()
        self._password = secrets.token_hex(16)
        self.process = None
        super().__init__(f"postgresql://pilotage:{self._password}@127.0.0.1:{self.port}/postgres")

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="pilotage-postgres-", dir=self._parent))
        self._as_owner = {"cwd": self._folder}
        (self._folder / "password").write_text(self._password)
        if os.geteuid() == 0:  # Postgres refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._as_owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self._folder, self._folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = "-D data -U pilotage --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        subprocess.run(
            [binaries() / "initdb", *options.split()], check=True, stdout=subprocess.DEVNULL, **self._as_owner
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        command = [binaries() / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        with (self._folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_owner)
        until(self._accepts, "Postgres to start", timeout=60)

    def stop(self):
        """Stop at once and with no checkpoint, as in a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def _accepts(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"Postgres exited:\n{(self._folder / 'log').read_text()}")
        try:
            return sql(self.url, "SELECT 1")
        except (OSError, asyncpg.CannotConnectNowError):
            return False


def _name(url):
    return urlsplit(url).path.lstrip("/")
