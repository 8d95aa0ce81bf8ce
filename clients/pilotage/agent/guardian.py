"""A process that cleans up after an agent that was killed: it ends the units, and then says goodbye.

Every agent starts one, so it imports next to nothing until it has work.
"""

import os
import sys
import time

from pilotage.agent.detach import DETACHED

_GOODBYE_SECONDS = 10


class Guardian:
    """The agent's end. The guardian finds the service as the agent does."""

    def __init__(self, agent: str, folder: str, pilot_file: os.PathLike[str] | None) -> None:
        reader, self._lifeline = os.pipe()
        self._pid = os.posix_spawn(
            sys.executable,
            [sys.executable, "-P", "-m", __name__, agent, folder, pilot_file or ""],
            os.environ,
            file_actions=[
                (os.POSIX_SPAWN_DUP2, reader, 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            ],
            **DETACHED,
        )
        os.close(reader)

    def dismiss(self) -> None:
        try:
            os.write(self._lifeline, b"\n")
            os.waitpid(self._pid, 0)
        except (BrokenPipeError, ChildProcessError):
            pass  # someone killed it


def kill_units(agent: str) -> None:
    from signal import SIGKILL

    from pilotage.agent import trees

    marks = trees.marks_of(agent)
    found = {marks[0]: trees.Tree()}  # so that it looks twice even if it sees nothing
    while not all(tree.is_gone for tree in found.values()):
        trees.refresh(found, marks)
        for tree in found.values():
            tree.send(SIGKILL)
        time.sleep(0.01)


def _say_goodbye(agent: str, pilot_file: str) -> None:
    """If this fails, the service gives the agent up after `--lost-after`."""
    from contextlib import suppress
    from pathlib import Path

    from pilotage.agent.pilot import PilotFile, PilotLocator
    from pilotage.protocol.problems import PilotageError
    from pilotage.sdk.locator import Locator
    from pilotage.sdk.transfers import Transfers

    with suppress(PilotageError):
        locator = PilotLocator(PilotFile.read(Path(pilot_file))) if pilot_file else Locator()
        with Transfers(locator, patience=_GOODBYE_SECONDS) as transfers:
            transfers.post(f"/v1/agents/{agent}/goodbye")


def _guard(agent: str, folder: str, pilot_file: str) -> None:
    if os.read(0, 1):
        return
    kill_units(agent)
    from pilotage.agent.folder import Folder

    Folder(folder).tidy()
    _say_goodbye(agent, pilot_file)


if __name__ == "__main__":
    _guard(*sys.argv[1:])
