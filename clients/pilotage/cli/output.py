"""Everything that commands print goes through here, so that users' text stays text."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from typing import NoReturn

from pilotage.protocol.text import clipped, counted, printable

REFUSED, BAD_USAGE, TIMED_OUT = 1, 2, 124

_CELL_WIDTH = 60
_UNFOLDED_WIDTH = 19  # a narrow terminal folds hostlists and reasons, but not a time
_STYLES = {"up": "green", "draining": "yellow", "drained": "yellow", "offline": "red", "excluded": "dim"}
_STYLES |= {"done": "green", "running": "cyan", "failed": "red", "canceled": "dim"}

Cell = str | int


def say(text: str) -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(f"pilotage: {printable(text)}", file=sys.stderr)


def fail(text: str, status: int) -> NoReturn:
    warn(text)
    raise SystemExit(status)


def print_json(reply: object) -> None:
    print(json.dumps(reply, indent=2 if sys.stdout.isatty() else None), flush=True)


def print_reply(reply: object, sentence: str, as_json: bool) -> None:
    if as_json:
        print_json(reply)
    else:
        say(sentence)


def local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def clock(seconds: float) -> str:
    """`1:05:00`."""
    minutes, rest = divmod(max(0, round(seconds)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def duration(seconds: float) -> str:
    return clock(int(seconds)) if seconds >= 60 else f"{max(seconds, 0):.1f}s"


def print_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[Cell]],
    *,
    empty: str,
    full: bool = True,
    most_rows: int = 20,
) -> None:
    """Numbers align right, and blank columns are left out. Unless `full`, the table fits a screen."""
    from rich.console import Console, JustifyMethod
    from rich.table import Table
    from rich.text import Text

    every_row = list(rows)
    if not every_row:
        say(empty)
        return
    shown = every_row if full else every_row[:most_rows]
    columns = [column for column in range(len(headings)) if any(row[column] != "" for row in shown)]
    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        is_number = isinstance(shown[0][column], int)
        is_short = all(len(str(row[column])) <= _UNFOLDED_WIDTH for row in shown)
        justify: JustifyMethod = "right" if is_number else "left"
        table.add_column(headings[column], justify=justify, overflow="fold", no_wrap=is_short)
    was_clipped = False
    for row in shown:
        cells = []
        for column in columns:
            whole = printable(cell) if isinstance(cell := row[column], str) else f"{cell:,}"
            text = whole if full else clipped(whole, _CELL_WIDTH)
            was_clipped |= text != whole
            cells.append(Text(text, _STYLES.get(text, "") if headings[column] == "STATE" else ""))
        table.add_row(*cells)

    console = Console(width=None if sys.stdout.isatty() else sys.maxsize)  # in a pipe, a row is a line
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()), flush=True)
    if hidden := len(every_row) - len(shown):
        warn(f"{counted(hidden, 'more row')}; --full shows everything")
    elif was_clipped:
        warn("long values are cut short; --full shows everything")
