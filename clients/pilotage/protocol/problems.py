"""Refusals. The service raises them, sends them as RFC 9457 documents, and the SDK raises them again."""

import json
from http import HTTPStatus

from typing_extensions import TypedDict


class Problem(TypedDict):
    """`detail` names the offending value."""

    type: str
    title: str
    status: int
    detail: str


class PilotageError(Exception):
    """A request that was refused, or that could not be made."""

    status = 500

    @staticmethod
    def of(status: int, detail: str) -> "PilotageError":
        kind = next((k for k in PilotageError.__subclasses__() if k.status == status), PilotageError)
        error = kind(detail)
        error.status = status
        return error

    @staticmethod
    def of_reply(status: int, body: bytes, otherwise: str) -> "PilotageError":
        """`otherwise` is for a body that is no problem document, such as a proxy's page."""
        try:
            detail = str(json.loads(body)["detail"])
        except (ValueError, LookupError, TypeError):
            detail = otherwise
        is_from_gateway = status in (HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)
        return PilotageError.of(Unavailable.status if is_from_gateway else status, detail)

    def problem(self) -> Problem:
        title = HTTPStatus(self.status).phrase
        return {"type": "about:blank", "title": title, "status": self.status, "detail": str(self)}


class Unauthorized(PilotageError):
    status = 401


class Forbidden(PilotageError):
    status = 403


class NotFound(PilotageError):
    status = 404


class Conflict(PilotageError):
    status = 409


class TooLarge(PilotageError):
    status = 413


class Invalid(PilotageError):
    status = 422


class TooMany(PilotageError):
    status = 429


class Unavailable(PilotageError):
    """The service cannot be reached, does not lead, or has lost its store. Trying again may work."""

    status = 503
