"""Everything that commands print goes through here, so that users' text stays text."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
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
    every_row = list(rows)
    if not every_row:
        say(empty)
        return
    shown = every_row if full else every_row[:most_rows]
    columns = [column for column in range(len(headings)) if any(row[column] != "" for row in shown)]
    to_right = [isinstance(shown[0][column], int) for column in columns]
    whole = [[_cell_text(row[column]) for column in columns] for row in shown]
    cells = whole if full else [[clipped(text, _CELL_WIDTH) for text in row] for row in whole]
    lay_out = _for_terminal if sys.stdout.isatty() else _for_pipe
    lines = lay_out([headings[column] for column in columns], cells, to_right)
    print("\n".join(line.rstrip() for line in lines), flush=True)
    if hidden := len(every_row) - len(shown):
        warn(f"{counted(hidden, 'more row')}; --full shows everything")
    elif cells != whole:
        warn("long values are cut short; --full shows everything")


def _cell_text(cell: Cell) -> str:
    return printable(cell) if isinstance(cell, str) else f"{cell:,}"


def _for_pipe(headings: list[str], cells: list[list[str]], to_right: list[bool]) -> Iterator[str]:
    """A row is a line. Rich would take a second for every few thousand."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(headings, *cells, strict=True)]
    for row in (headings, *cells):
        pads = (" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        parts = zip(row, pads, to_right, strict=True)
        yield "  ".join([pad + text if is_right else text + pad for text, pad, is_right in parts])


def _for_terminal(headings: list[str], cells: list[list[str]], to_right: list[bool]) -> list[str]:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading, is_right, *texts in zip(headings, to_right, *cells, strict=True):
        is_short = max(map(len, texts)) <= _UNFOLDED_WIDTH
        table.add_column(heading, justify="right" if is_right else "left", overflow="fold", no_wrap=is_short)
    for row in cells:
        pairs = zip(headings, row, strict=True)
        table.add_row(*(Text(text, _STYLES.get(text, "") if name == "STATE" else "") for name, text in pairs))
    console = Console()
    with console.capture() as capture:
        console.print(table)
    return capture.get().splitlines()
