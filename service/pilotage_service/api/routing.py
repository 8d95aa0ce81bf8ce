"""The route class of every call under /v1.

FastAPI reads an endpoint's signature for the OpenAPI schema, and this class serves it from the same
signature, at a fraction of the cost of FastAPI's dependency solver. An endpoint takes `call`, and
may take a JSON `body`, a `query` model and its path's parameters. It returns JSON or a `Response`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, get_args, get_origin, get_type_hints
from urllib.parse import parse_qs

from fastapi import APIRouter, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import to_json
from starlette import routing
from starlette.types import Receive, Scope, Send

from pilotage.protocol.limits import MAX_BODY_BYTES, MAX_PAGE, MAX_UNITS
from pilotage.protocol.problems import Invalid, PilotageError, Problem
from pilotage.protocol.validation import explain, validate
from pilotage_service.api.auth import Admits, Call
from pilotage_service.api.logins import failed_logins
from pilotage_service.api.slicing import validate_units

PROBLEM_TYPE = "application/problem+json"


Limit = Annotated[int, Field(ge=1, le=MAX_PAGE)]
NEXT = "The `next` of the page before."
AfterId = Annotated[int | None, Field(ge=1, lt=2**62, description=NEXT)]
AfterUnit = Annotated[int | None, Field(ge=0, le=MAX_UNITS, description=NEXT)]


class QueryModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class BodyLimit:
    """Annotates a `body` that may be larger than usual."""

    size: int
    has_units: bool = False


class Route(routing.Route):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, endpoint)
        self.methods, self._options = set(options["methods"]), options
        self._hints = get_type_hints(endpoint, include_extras=True)
        self.admits: Admits = get_args(self._hints["call"])[1].dependency
        limits = [mark for mark in get_args(self._hints.get("body")) if isinstance(mark, BodyLimit)]
        self._body_limit = limits[0] if limits else BodyLimit(MAX_BODY_BYTES)
        self.app = self._serve

    def described(self) -> APIRoute:
        """For the schema alone, since making them all takes a tenth of the service's start."""
        route = APIRoute(self.path, self.endpoint, **self._options)
        route.description = f"{route.description}\n\nRoles: {', '.join(self.admits.roles)}.".strip()
        return route

    @cached_property
    def _adapters(self) -> dict[str, TypeAdapter[Any]]:
        return {
            name: TypeAdapter(hint) for name, hint in self._hints.items() if name not in ("call", "return")
        }

    @cached_property
    def _lists(self) -> set[str]:
        """The query parameters that may be repeated."""
        model = get_args(self._hints["query"])[0]
        return {name for name, field in model.model_fields.items() if get_origin(field.annotation) is list}

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            call = self.admits.admit(scope, receive)
            reply = await self.endpoint(call, **await self._arguments(call, scope))
        except PilotageError as error:
            reply = await refuse(error, scope)
        if isinstance(reply, Response):
            await reply(scope, receive, send)
            return
        body, status = to_json(reply), self._options["status_code"] or 200
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        scope["extensions"]["pilotage"]["joiner"].body_follows = scope["method"] != "HEAD"
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _arguments(self, call: Call, scope: Scope) -> dict[str, Any]:
        arguments = {}
        try:
            for name, adapter in self._adapters.items():
                if name == "body" and self._body_limit.has_units:
                    arguments[name] = await validate_units(adapter, await self._read_body(call))
                elif name == "body":
                    arguments[name] = validate(adapter, await self._read_body(call))
                elif name == "query":
                    values = parse_qs(scope["query_string"].decode("latin-1"), keep_blank_values=True)
                    query = {key: given if key in self._lists else given[-1] for key, given in values.items()}
                    arguments[name] = adapter.validate_python(query)
                else:
                    arguments[name] = adapter.validate_python(scope["path_params"][name])
        except ValidationError as error:
            raise Invalid(explain(error)) from None
        return arguments

    async def _read_body(self, call: Call) -> bytearray:
        body = bytearray()
        async for chunk in call.body(self._body_limit.size):
            body += chunk
        return body or bytearray(b"{}")


def new_router(tag: str) -> APIRouter:
    refusal = {"description": "An RFC 9457 problem document", "model": Problem}
    route_class: Any = Route  # it takes an APIRoute's options
    return APIRouter(
        prefix="/v1", tags=[tag], route_class=route_class, responses={"4XX": refusal, 503: refusal}
    )


async def refuse(error: PilotageError, scope: Scope) -> Response:
    if error.status == 401:
        await failed_logins.note(scope)
    return problem_response(error)


def problem_response(error: PilotageError, headers: dict[str, str] | None = None) -> Response:
    advice = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(error.status)
    return Response(to_json(error.problem()), error.status, headers or advice, PROBLEM_TYPE)
