"""How long clients wait: for the service, and before trying it again."""

import random
from collections.abc import Iterator

CONNECT_SECONDS = 5.0
IDLE_SECONDS = 2.0  # drop an idle connection before the service does, lest a request cross its close
POLL_SECONDS = 30.0  # a wait asks again this often, so that it notices a dead connection
_FIRST, _LONGEST = 0.05, 2.0


def pauses() -> Iterator[float]:
    """Seconds between tries. Jitter keeps clients and agents from all coming back at once."""
    longest = _FIRST
    while True:
        yield random.uniform(longest / 2, longest)
        longest = min(1.5 * longest, _LONGEST)
