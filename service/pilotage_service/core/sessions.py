"""One-time codes, and the sessions that they open. Each stands for a token, so that no browser keeps one."""

from typing import Literal

from pilotage.protocol.problems import Unauthorized
from pilotage_service.core.rows import TokenRow
from pilotage_service.core.state import State
from pilotage_service.core.tokens import hash_of

Kind = Literal["code", "session"]

_SECONDS: dict[Kind, float] = {"code": 300, "session": 12 * 3600}
_MOST_A_TOKEN = 32  # of each kind; the oldest gives way


def grant(state: State, token: TokenRow, kind: Kind, secret: str) -> float:
    """Returns when it expires."""
    live = {key: held for key, held in _all(state, kind).items() if held[1] > state.now}
    for key in [key for key, held in live.items() if held[0] == token.hash][: 1 - _MOST_A_TOKEN]:
        del live[key]
    expires = state.now + _SECONDS[kind]
    state.store_setting(f"{kind}s", live | {hash_of(secret): (token.hash, expires)})
    return expires


def find(state: State, kind: Kind, secret: str) -> TokenRow | None:
    """The token that a secret stands for, if it is of this kind."""
    if not (held := _all(state, kind).get(hash_of(secret))):
        return None
    token = state.tokens.get(held[0])
    if held[1] <= state.now or not token or token.revoked:
        raise Unauthorized(f"the {kind} has expired, or its token was revoked")
    return token


def is_open(state: State, secret: str) -> bool:
    held = _all(state, "session").get(hash_of(secret))
    return held is not None and held[1] > state.now


def end(state: State, kind: Kind, secret: str) -> None:
    held = _all(state, kind)
    if held.pop(hash_of(secret), None):
        state.store_setting(f"{kind}s", held)


def _all(state: State, kind: Kind) -> dict[str, tuple[str, float]]:
    """By hash: the token's hash, and the expiry."""
    held: dict[str, tuple[str, float]] = state.settings.get(f"{kind}s", {})
    return held
