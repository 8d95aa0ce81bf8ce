"""Serves the files of `web/`, and folds some of them into a report."""

import base64
import hashlib
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_WEB = Path(__file__).parents[1] / "web"
_IMPORT = re.compile(r'^import [^;]* from "\./([\w-]+\.js)";\n', re.MULTILINE)
_NOTHING_ELSE = "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
_OWN = "; ".join(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect"))
_HEADERS = {
    "Content-Security-Policy": f"{_NOTHING_ELSE}; {_OWN}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # so that an upgrade never mixes old modules with new
}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


_FILES = _Files(directory=_WEB)


def _page(path: str, file: str) -> Route:
    async def serve(request: Request) -> Response:
        return await _FILES.get_response(file, request.scope)

    return Route(path, serve, include_in_schema=False)


ROUTES = [_page("/", "index.html"), _page("/docs", "docs.html"), Mount("/web", _FILES)]


def report_page(report: Mapping[str, Any]) -> str:
    data = to_json(report).decode().replace("<", "\\u003c")  # so that no text can close its element
    return Template(_read("report.html")).substitute(_report_assets(), data=data)


@cache
def _report_assets() -> dict[str, str]:
    script = re.sub(r"(?m)^export ", "", "".join(_modules("report.js", {}).values()))
    style = "".join(map(_read, ("theme.css", "parts.css", "charts.css")))
    policy = f"{_NOTHING_ELSE}; script-src {_digest(script)}; style-src {_digest(style)}"
    return {"script": script, "style": style, "policy": policy}


def _modules(name: str, found: dict[str, str]) -> dict[str, str]:
    """A module after all that it imports. They will share one scope, so their top-level names must differ."""
    if name not in found:
        source = _read(name)
        for imported in _IMPORT.findall(source):
            _modules(imported, found)
        found[name] = _IMPORT.sub("", source)
    return found


def _read(name: str) -> str:
    return (_WEB / name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
