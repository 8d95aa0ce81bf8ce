"""Stages a unit in: its files come to the cache while it holds no core, and are copied once it has them."""

import asyncio
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pilotage.agent.cache import Cache, Stopped
from pilotage.agent.folder import PART, Folder
from pilotage.agent.holdings import Entry
from pilotage.agent.placing import fill_folder, fill_sandbox
from pilotage.agent.slots import Ticket
from pilotage.protocol.files import File, Transfer
from pilotage.protocol.text import quoted

_FEW = 8  # this many files in memory are written at once, which is faster than in a thread

Outcome = Callable[[Ticket, str | None], None]  # with the reason why the unit fails, if it does


@dataclass(slots=True)
class _Stock:
    entries: dict[str, Entry]
    awaited: int


class Inputs:
    """`under_way` is the units whose files are being fetched or copied. `release` ends either."""

    def __init__(self, cache: Cache, folder: Folder, on_fetched: Outcome, on_placed: Outcome) -> None:
        self.under_way: dict[Ticket, None] = {}
        self._cache, self._folder, self._on_fetched, self._on_placed = cache, folder, on_fetched, on_placed
        self._stocks: dict[Ticket, _Stock] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        cache.on_settled = self._on_settled

    def fetch(self, ticket: Ticket) -> bool:
        """Whether all are here already. If not, `on_fetched` follows."""
        entries = self._cache.hold(ticket.run["inputs"], ticket)
        awaited = sum(entry.content is None for entry in entries.values())
        self._stocks[ticket] = _Stock(entries, awaited)
        if awaited:
            self.under_way[ticket] = None
        return not awaited

    def place(self, ticket: Ticket, cwd: str | None) -> bool:
        """Whether they are in place already. If not, `on_placed` follows."""
        entries = self._stocks[ticket].entries
        files = [(f, got) for f in ticket.run["inputs"] if (got := entries[f["hash"]].content) is not None]
        if not cwd and len(files) <= _FEW and all(isinstance(content, bytes) for _, content in files):
            try:
                fill_sandbox(self._folder.make_sandbox(ticket.run), files, lambda done: None)
            except (OSError, ValueError):  # the slow way knows what to do about it
                shutil.rmtree(self._folder.place_of(ticket.run), ignore_errors=True)
            else:
                self.release(ticket)
                return True
        self.under_way[ticket] = None
        self._tasks.add(task := asyncio.create_task(self._place_slowly(ticket, cwd, files)))
        task.add_done_callback(self._tasks.remove)
        return False

    def release(self, ticket: Ticket) -> None:
        self.under_way.pop(ticket, None)
        if stock := self._stocks.pop(ticket, None):
            for entry in stock.entries.values():
                self._cache.release(entry, ticket)

    def _on_settled(self, entry: Entry, problem: str | None) -> None:
        for ticket in list(entry.users):
            if not (stock := self._stocks.get(ticket)):
                continue
            stock.awaited -= 1
            if problem:
                path = next(file["path"] for file in ticket.run["inputs"] if file["hash"] == entry.hash)
                self.release(ticket)
                self._on_fetched(ticket, f"cannot fetch the input {quoted(path)}: {problem}")
            elif not stock.awaited:
                del self.under_way[ticket]
                self._on_fetched(ticket, None)

    async def _place_slowly(
        self, ticket: Ticket, cwd: str | None, files: list[tuple[File, bytes | Path]]
    ) -> None:
        # Under a name of its own, since a returned unit may be back before this thread has noticed.
        sandbox = self._folder.place_of(ticket.run)
        part, problem = Path(f"{sandbox}.{os.urandom(4).hex()}{PART}"), None

        def check(done: int) -> None:
            if ticket not in self.under_way:
                raise Stopped

        def copy() -> None:
            if cwd:
                return fill_folder(cwd, files, _checkpoint_places(ticket), check)
            self._folder.make()
            part.mkdir(0o700)
            return fill_sandbox(str(part), files, check)

        try:
            await asyncio.to_thread(copy)
            check(0)
            if not cwd:
                part.rename(sandbox)  # noqa: ASYNC240 - no order may come between the check and this
        except (Stopped, OSError, ValueError) as error:
            await asyncio.to_thread(shutil.rmtree, part, ignore_errors=True)
            if ticket not in self.under_way:
                return None
            if isinstance(error, OSError) and self._recovers_from(error, ticket):
                return await self._place_slowly(ticket, cwd, files)
            cause = error.strerror if isinstance(error, OSError) else error
            problem = f"cannot put its inputs in {cwd or self._folder.path}: {cause}"
        self.release(ticket)
        return self._on_placed(ticket, problem)

    def _recovers_from(self, error: OSError, ticket: Ticket) -> bool:
        for entry in self._stocks[ticket].entries.values():
            if isinstance(entry.content, Path) and error.filename == str(entry.content):
                self._cache.discard(entry)  # scratch folders get purged
        return self._cache.make_space(error)


def _checkpoint_places(ticket: Ticket) -> list[str]:
    """Patterns for the inputs that an earlier attempt may have saved."""
    listed = ticket.spec.get("checkpoint", ()) if ticket.run["key"][2] > 1 else ()
    return [ticket.filler.text(each.target or each.source) for each in map(Transfer.parse, listed)]
