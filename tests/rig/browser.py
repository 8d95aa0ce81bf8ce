"""The system's Chromium, which may reach nothing but this machine."""

import shutil

from tests.rig.api import ok

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
LAUNCH = {
    "executable_path": CHROMIUM,
    "args": [
        "--disable-background-networking",
        "--disable-gpu",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
}
VIEWPORT = {"width": 1440, "height": 900}


def login_link(api):
    return f"{api.url}/#login={ok(api.http.post('/v1/logins'))['code']}"
