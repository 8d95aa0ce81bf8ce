"""Routes for tokens."""

import secrets

from pilotage.protocol.requests import CreateToken
from pilotage.protocol.tokens import NewToken, TokenInfo, TokenList
from pilotage_service.api.auth import AsAdmin
from pilotage_service.api.routing import new_router
from pilotage_service.core import tokens

router = new_router("tokens")


@router.post("/tokens", status_code=201)
async def create_token(call: AsAdmin, body: CreateToken) -> NewToken:
    """Make a token. It is shown only here."""
    secret = secrets.token_urlsafe(32)
    return await call.leader.call(tokens.create, call.token.name, body.name, body.role, secret)


@router.get("/tokens")
async def list_tokens(call: AsAdmin) -> TokenList:
    return await call.leader.call(tokens.listing)


@router.delete("/tokens/{name}")
async def revoke_token(call: AsAdmin, name: str) -> TokenInfo:
    """Revoke a token, and close its streams."""
    return await call.leader.call(tokens.revoke, call.token.name, name)
