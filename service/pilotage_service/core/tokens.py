"""Tokens. Only their hashes are kept; revoked ones stay, so that none can be brought back."""

import hashlib
import itertools

from pilotage.protocol.problems import Conflict, NotFound, Unauthorized
from pilotage.protocol.text import quoted
from pilotage.protocol.tokens import NewToken, Role, TokenInfo, TokenList
from pilotage_service.core.rows import TokenRow
from pilotage_service.core.state import State


def authenticate(state: State, secret: str) -> TokenRow:
    token = state.tokens.get(hash_of(secret))
    if token is None or token.revoked:
        raise Unauthorized("the token was revoked" if token else "the token is not known to this service")
    return token


def create(state: State, actor: str, name: str, role: Role, secret: str) -> NewToken:
    if name == "pilotage" or _named(state, name):
        raise Conflict(f"the name {quoted(name)} is taken")
    token = _store(state, TokenRow(hash_of(secret), name, role, state.now, revoked=False))
    state.record(actor, "create-token", (), "", f"{name} ({role})")
    return {**_info(token), "token": secret}


def revoke(state: State, actor: str, name: str) -> TokenInfo:
    token = _named(state, name)
    if token is None:
        if given := state.tokens.get(hash_of(name)):
            raise NotFound(f"that is a token itself; its name is {quoted(given.name)}")
        raise NotFound(f"no token is named {quoted(name)}")
    admins = [other for other in state.tokens.values() if other.role == "admin" and not other.revoked]
    if admins == [token] and actor != "pilotage":
        raise Conflict(f"{quoted(name)} is the last admin token; make another first")
    _store(state, token._replace(revoked=True))
    state.record(actor, "revoke-token", (), "", name)
    return _info(token)


def replace(state: State, name: str, secret: str | None) -> None:
    """Give a pilot's agents a new token, or none. It leaves no trace, since no file could bring it back."""
    if old := _named(state, name):
        del state.tokens[old.hash]
        state.out.tokens[old.hash] = None
    if secret:
        _store(state, TokenRow(hash_of(secret), name, "agent", state.now, revoked=False))


def listing(state: State) -> TokenList:
    live = sorted((token for token in state.tokens.values() if not token.revoked), key=lambda t: t.name)
    return {"tokens": [_info(token) for token in live]}


def ensure_admin(state: State, secret: str, *, replace: bool) -> bool:
    """Make `secret` an admin's token, unless it was revoked. With `replace` it becomes `admin` itself."""
    if known := state.tokens.get(hash_of(secret)):
        return not known.revoked
    if replace and _named(state, "admin"):
        revoke(state, "pilotage", "admin")
    names = itertools.chain(["admin"], (f"admin-{number}" for number in itertools.count(2)))
    create(state, "pilotage", next(name for name in names if not _named(state, name)), "admin", secret)
    return True


def hash_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _named(state: State, name: str) -> TokenRow | None:
    return next((token for token in state.tokens.values() if token.name == name and not token.revoked), None)


def _store(state: State, token: TokenRow) -> TokenRow:
    state.tokens[token.hash] = state.out.tokens[token.hash] = token
    return token


def _info(token: TokenRow) -> TokenInfo:
    return {"name": token.name, "role": token.role, "created": token.created}
