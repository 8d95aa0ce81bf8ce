"""Waiting for a condition, in place of sleeping."""

import time


def until(condition, what=None, timeout=30.0):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what or condition}")
        time.sleep(0.02)
    return value
