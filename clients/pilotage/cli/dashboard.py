"""`pilotage dashboard`: opens the web page, logged in."""

import os
import sys
from typing import Annotated

import typer

from pilotage.cli.common import AsJson, connect
from pilotage.cli.output import print_json, say, warn


def dashboard(
    browser: Annotated[bool, typer.Option(help="Open the link, where there is a desktop.")] = True,
    as_json: AsJson = False,
) -> None:
    """Open the dashboard, by a link that logs in once."""
    with connect() as client:
        login = client.create_login()
    if as_json:
        print_json(login)
        return
    say(login["url"])
    # Without a desktop `webbrowser` would start a text browser, which cannot show the page.
    has_desktop = sys.platform == "darwin" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if not (browser and has_desktop and _open(login["url"])):
        warn("open this link in a browser within five minutes; it works once")


def _open(url: str) -> bool:
    """By way of a private file, since other users can read a browser's arguments."""
    import html
    import webbrowser

    from pilotage.protocol.access import default_home, write_private

    page = default_home().absolute() / "dashboard.html"
    page.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_private(page, f'<meta http-equiv="refresh" content="0; url={html.escape(url)}">'.encode())
    return webbrowser.open(page.as_uri())
