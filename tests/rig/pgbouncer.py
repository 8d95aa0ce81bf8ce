"""A real PgBouncer on loopback, in transaction mode."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import unquote, urlsplit

from tests.rig.ports import reserve_port
from tests.rig.postgres import sql
from tests.rig.wait import until

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")

# Each transaction gets another session than the last, and one that remembers nothing.
_CONFIG = """
[databases]
* = host={url.hostname} port={port} user={url.username} password='{password}'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
server_reset_query = DISCARD ALL
server_reset_query_always = 1
"""


@contextmanager
def pgbouncer(database, folder):
    """The database's URL by way of it."""
    url, listen = urlsplit(database), reserve_port()
    config = folder / "pgbouncer.ini"
    config.write_text(
        _CONFIG.format(url=url, port=url.port or 5432, password=unquote(url.password or ""), listen=listen)
    )
    pooled = f"postgresql://{url.username}@127.0.0.1:{listen}{url.path}"

    def accepts():
        assert process.poll() is None, "PgBouncer exited"
        with suppress(OSError):
            return sql(pooled, "SELECT 1")

    with subprocess.Popen(
        [PGBOUNCER, "-q", *(["-u", "nobody"] if os.geteuid() == 0 else []), config]
    ) as process:
        try:
            until(accepts, "PgBouncer to start")
            yield pooled
        finally:
            process.kill()
