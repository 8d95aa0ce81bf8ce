"""`--watch`: shows what a command prints, and again whenever that changes."""

import io
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import Annotated

import typer

from pilotage.cli.output import local_time, warn
from pilotage.protocol.problems import Unavailable

Watch = Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date, until Ctrl-C.")]

_PAUSE_SECONDS = 0.5
_HOME, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"


class _Frame(io.StringIO):
    """Tables take their width and colours from the real output."""

    def isatty(self) -> bool:
        return bool(sys.__stdout__ and sys.__stdout__.isatty())


def keep_showing(show: Callable[[], bool | None], *, as_json: bool) -> None:
    """Until `show` returns true. A terminal is redrawn, and a pipe gets each new version."""
    on_screen, last, over = sys.stdout.isatty() and not as_json, None, None
    while not over:
        started, frame = time.monotonic(), _Frame()
        with redirect_stdout(frame), redirect_stderr(sys.stderr if as_json else frame):
            try:
                over = show()
            except Unavailable as error:
                warn(f"{error}; trying again")
        text, now = frame.getvalue(), local_time(time.time())
        if on_screen:
            lines = [f"{now}  (Ctrl-C to stop)", "", *text.splitlines()]
            height = shutil.get_terminal_size().lines - 1
            screen = "".join(f"{line}{_CLEAR_LINE}\n" for line in lines[:height])
            print(f"{_HOME}{screen}{_CLEAR_BELOW}", end="", flush=True)
        elif text != last:
            print(text if as_json else f"{now}\n{text}\n", end="", flush=True)
        last = text
        if not over:  # a costly listing is asked for less often
            time.sleep(min(max(_PAUSE_SECONDS, 10 * (time.monotonic() - started)), 5))
