"""The application: its routes, health checks, errors and schema."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from pilotage.protocol.problems import PilotageError
from pilotage.protocol.text import quoted
from pilotage_service.api import (
    agents,
    dashboard,
    files,
    metrics,
    nodes,
    output,
    pages,
    pilots,
    schedulers,
    tokens,
    workloads,
)
from pilotage_service.api.routing import PROBLEM_TYPE, Route, problem_response
from pilotage_service.api.streaming import NDJSON, SSE
from pilotage_service.engine.engine import Engine

ROUTES = [
    route
    for module in (nodes, workloads, files, output, schedulers, pilots, agents, tokens, dashboard, metrics)
    for route in module.router.routes
]


class App(FastAPI):
    def __init__(self, engine: Engine) -> None:
        super().__init__(
            title="Pilotage",
            version=version("pilotage"),
            summary="A durable, asynchronous resource manager for clusters",
            docs_url=None,
            redoc_url=None,
            exception_handlers={PilotageError: _refuse, HTTPException: _no_route},
        )
        self._engine = engine
        self.router.routes += [*ROUTES, *pages.ROUTES]
        self._fixed_paths: dict[tuple[str, str], Route] = {}
        self._patterns: dict[str, list[Route]] = {}  # by method
        for route in (route for route in ROUTES if isinstance(route, Route)):
            for method in route.methods or ():
                if route.param_convertors:
                    self._patterns.setdefault(method, []).append(route)
                else:
                    self._fixed_paths[method, route.path] = route
        self.add_api_route("/healthz", self._healthz, tags=["health"], name="healthz")
        self.add_api_route("/readyz", self._readyz, tags=["health"], name="readyz")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["engine"] = self._engine
        route = self._find(scope)
        await (route.app if route else super().__call__)(scope, receive, send)

    def _find(self, scope: Scope) -> Route | None:
        """FastAPI's own search, and its middleware, would cost more than most calls do."""
        method, path = scope.get("method", ""), scope.get("path", "")
        if found := self._fixed_paths.get((method, path)):
            return found
        for route in self._patterns.get(method, ()):
            if match := route.path_regex.match(path):
                scope["path_params"] = match.groupdict()
                return route
        return None

    async def _healthz(self) -> dict[str, str]:
        """200 while the process runs."""
        return {"status": "alive"}

    async def _readyz(self) -> dict[str, str]:
        """200 on the leader while its store works, else 503."""
        await self._engine.leader.committed()
        return {"status": "ready"}

    def openapi(self) -> dict[str, Any]:
        """FastAPI files every model under a route's one media type; problems and streams have others."""
        if self.openapi_schema:
            return self.openapi_schema
        routes = [route.described() if isinstance(route, Route) else route for route in self.routes]
        schema = get_openapi(title=self.title, version=self.version, summary=self.summary, routes=routes)
        for operation in (operation for path in schema["paths"].values() for operation in path.values()):
            for status, response in operation["responses"].items():
                content = response.get("content", {})
                if content and not status.startswith("2"):
                    response["content"] = {PROBLEM_TYPE: content.popitem()[1]}
                elif SSE in content:
                    content[SSE]["schema"].pop("type", None)
                    content[NDJSON] = content[SSE]
        self.openapi_schema = schema
        return schema


async def _refuse(request: Request, error: PilotageError) -> Response:
    return problem_response(error)


async def _no_route(request: Request, error: HTTPException) -> Response:
    detail = f"there is no call {request.method} {quoted(request.scope['path'])}"
    return problem_response(PilotageError.of(error.status_code, detail), dict(error.headers or {}))
