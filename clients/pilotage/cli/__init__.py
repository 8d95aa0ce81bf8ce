"""The `pilotage` command.

`--help` imports every command's module, so these import slow libraries inside the commands that use them.
"""

import sys


def main() -> None:
    # httpx would import its own command line, and click and rich with it: a third of a short command's time.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]

    # A name or a line of output may not fit the locale.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]

    from pilotage.cli.app import app
    from pilotage.cli.output import REFUSED, fail
    from pilotage.protocol.problems import PilotageError

    try:
        app(prog_name="pilotage")
    except PilotageError as error:
        fail(str(error), REFUSED)
