"""Roles, and replies about tokens."""

from typing import Literal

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
