"""npm's `oidc-provider` as an authorization server, and an MCP server that wants its tokens."""

import json
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support import node
from tests.support.mcp_server import McpTestServer

CLIENT_SECRET = "the-secret-of-the-ci-client"

_SOURCE = Path(__file__).with_name("issuer.mjs")
_CI_CLIENT = {
    "client_id": "ci",
    "client_secret": CLIENT_SECRET,
    "grant_types": ["client_credentials"],
    "response_types": [],
    "redirect_uris": [],
}


class Issuer:
    """`state` has the `grants` that were asked for, or their errors, and the tokens `issued`.

    Its `headers` are the names of all that the issuer was sent.
    `set` changes a token's `lifetime`, the token endpoint's `delay`, whether the user will `deny`
    and whether it `registers` clients.
    """

    def __init__(self, url, http):
        self.url = url
        self._http = http

    @property
    def state(self):
        return self._ask("state")

    def reset(self):
        self._ask("state", reset="1")

    def set(self, **values):
        self._ask("state", set=json.dumps(values))

    def look_up(self, token):
        """The token's scope and audience. Empty if it is not valid."""
        return self._ask("token", token=token)

    def withdraw(self, *tokens):
        for token in tokens:
            self._ask("token", token=token, destroy="1")

    def register(self, redirect_uri):
        """An application with a secret, as its owner would make it. Gives its id and secret."""
        client = {
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
        }
        made = self._http.post("/reg", json=client).raise_for_status().json()
        return made["client_id"], made["client_secret"]

    def _ask(self, what, **params):
        return self._http.get(f"/test/{what}", params=params).raise_for_status().json()


@contextmanager
def running_issuer():
    options = json.dumps({"clients": [_CI_CLIENT]})
    with node.started(_SOURCE.read_text("utf-8"), options, needs=["oidc-provider"]) as process:
        url = next(line for line in process.stdout if line.startswith("http")).strip()
        with httpx.Client(base_url=url, trust_env=False) as http:
            yield Issuer(url, http)


def browse(url, *, come_back=True):
    """Follow a sign-in as a browser would. Gives the address that it is sent back to."""
    with httpx.Client(trust_env=False) as browser:
        while "/callback?" not in url:
            response = browser.get(url)
            assert response.next_request, response.text
            url = str(response.next_request.url)
        if come_back:
            browser.get(url).raise_for_status()
    return url


class OAuthMcpServer(McpTestServer):
    """It wants the scope `read`, and `write` too for a call of `send`."""

    def __init__(self, issuer, transport="stateless"):
        self.issuer = issuer
        super().__init__(transport)

    def reset(self):
        super().reset()
        self.names_issuer = self.issuer.url
        self.intercept = self._guard

    async def _guard(self, scope, receive, send):
        from starlette.responses import JSONResponse

        headers = self.headers[-1]
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        token = self.issuer.look_up(bearer) if bearer else {}
        metadata = self.url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp")
        challenge = f'Bearer resource_metadata="{metadata}"'
        if scope["path"].startswith("/.well-known/"):
            app = JSONResponse(
                {
                    "resource": self.url,
                    "authorization_servers": [self.names_issuer],
                    "scopes_supported": ["openid", "read"],
                }
            )
        elif token.get("aud") != self.url:
            app = JSONResponse({}, 401, {"WWW-Authenticate": challenge})
        elif headers.get("mcp-name") == "send" and "write" not in token["scope"].split():
            challenge += ', error="insufficient_scope", scope="write"'
            app = JSONResponse({}, 403, {"WWW-Authenticate": challenge})
        else:
            app = self._mcp
        await app(scope, receive, send)
