"""Roles, and replies about tokens."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

Role = Literal["viewer", "monitor", "user", "scheduler", "site", "agent", "admin"]


class TokenInfo(TypedDict):
    name: str
    role: Role
    created: float


class NewToken(TokenInfo):
    """The only time that the service shows `token`."""

    token: str


class TokenList(TypedDict):
    tokens: list[TokenInfo]


class Login(TypedDict):
    """A code that works once. The SDK adds `url`, the dashboard's link that holds it."""

    code: str
    expires: float
    url: NotRequired[str]


class Session(TypedDict):
    """`token` is the session's own; `name` and `role` are of the token that it stands for."""

    token: str
    name: str
    role: Role
    expires: float
