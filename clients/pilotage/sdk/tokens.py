"""Calls about tokens."""

from pilotage.protocol.problems import Invalid
from pilotage.protocol.tokens import Login, NewToken, Role, TokenInfo
from pilotage.sdk.calls import Request, Steps, call, fetch, segment


class TokenCalls:
    @call
    def create_token(self, name: str, role: Role) -> Steps[NewToken]:
        """Make a token. The service never shows it again."""
        return fetch(Request("POST", "/v1/tokens", body={"name": name, "role": role}, repeatable=False))

    @call
    def tokens(self) -> Steps[list[TokenInfo]]:
        """The name and role of each token."""
        tokens: list[TokenInfo] = (yield from fetch(Request("GET", "/v1/tokens")))["tokens"]
        return tokens

    @call
    def revoke_token(self, name: str) -> Steps[TokenInfo]:
        """End a token."""
        if not name:
            raise Invalid("the token's name is empty")
        return fetch(Request("DELETE", f"/v1/tokens/{segment(name)}", repeatable=False))

    @call
    def create_login(self) -> Steps[Login]:
        """A link that opens the dashboard as this token: once, and within five minutes."""
        response = yield Request("POST", "/v1/logins")
        login: Login = response.json()
        login["url"] = f"{str(response.url).removesuffix('v1/logins')}#login={login['code']}"
        return login
