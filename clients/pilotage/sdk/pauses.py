"""How long to wait before trying the service again."""

import random
from collections.abc import Iterator

_FIRST, _LONGEST = 0.05, 2.0


def pauses() -> Iterator[float]:
    """Seconds between tries. Jitter keeps clients and agents from all coming back at once."""
    longest = _FIRST
    while True:
        yield random.uniform(longest / 2, longest)
        longest = min(1.5 * longest, _LONGEST)
