"""Moves many files, a few at a time, and adds up their progress."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial

from pilotage.sdk.calls import OnProgress
from pilotage.sdk.locator import Locator
from pilotage.sdk.transfers import Progress, Transfers

_AT_ONCE = 4
_REPORT_SECONDS = 0.1

Move = tuple[int, Callable[[Transfers, Progress], object]]  # a file's size, and what moves it


def move_all(
    moves: Sequence[Move], locator: Locator, patience: float, activity: str, progress: OnProgress | None
) -> None:
    """The first failure breaks off the rest. `progress` is called in the caller's thread."""
    total, waiting, lock = sum(size for size, _ in moves), iter(moves), threading.Lock()
    finished, partly = [0] * _AT_ONCE, [0] * _AT_ONCE

    def work(worker: int) -> None:
        while True:
            with lock:
                size, move = next(waiting, (0, None))
            if not move:
                return
            move(transfers, partial(partly.__setitem__, worker))
            finished[worker], partly[worker] = finished[worker] + size, 0

    with ThreadPoolExecutor(_AT_ONCE) as threads, Transfers(locator, patience) as transfers:
        busy = {threads.submit(work, worker) for worker in range(min(_AT_ONCE, len(moves)))}
        while busy:
            ended, busy = wait(busy, _REPORT_SECONDS, FIRST_EXCEPTION)
            for worker in ended:
                worker.result()
            if progress:
                progress(activity, sum(finished) + sum(partly), total)
