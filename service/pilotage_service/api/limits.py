"""Limits on what clients may hold open. docs/limits.md lists them for users."""

import resource
from functools import cache

MAX_CONNECTIONS = 200_000
MAX_STREAMS = 10_000  # of one token
MAX_HEAD_BYTES = 2**17  # a request's line and headers
MAX_PIPELINED = 1000  # requests that wait their turn on one connection
HEAD_SECONDS = 20
IDLE_SECONDS = 75
MIN_BODY_BYTES = 4096  # in each IDLE_SECONDS
HELLO_SECONDS = 30
MAX_UNREAD_ORDERS = 10_000
MAX_FAILED_LOGINS = 100  # in one second
FAILED_LOGIN_DELAY = 1


def allow_open_files() -> None:
    """The usual soft limit, 1,024, is fewer than a cluster has agents."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MAX_CONNECTIONS if hard >= 0 else 10_240  # what macOS means by no limit
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard) if hard >= 0 else wanted, hard))


@cache
def most_connections() -> int:
    """The store and the blobs need open files too."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(MAX_CONNECTIONS, files * 7 // 8) if files >= 0 else MAX_CONNECTIONS


def most_streams() -> int:
    """One token's runaway script must leave room for the agents."""
    return min(MAX_STREAMS, most_connections() // 2)
