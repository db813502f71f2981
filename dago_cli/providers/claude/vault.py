"""MCP servers, in one vault that dago marks as its own.

A server with a token is a credential. One without needs none, and is noted in the vault's metadata.
"""

from __future__ import annotations

import json
from collections.abc import Sequence

from dago_cli.core.documents import Json
from dago_cli.core.errors import NotFoundError, UnsupportedError, WorkspaceError
from dago_cli.core.files import digest_json
from dago_cli.core.mcp import HEADERS, OAUTH, AuthSession, Headers, McpServer, McpTool
from dago_cli.core.urls import url_key
from dago_cli.providers.claude.api import Api, age, moment, reading, route
from dago_cli.providers.claude.duplicates import make_once
from dago_cli.runtime.list_tools import ask_server

_MARK = "dago_vault"
_OPEN = "server_"  # starts the id and the metadata key of a server without a token


class Vault:
    def __init__(self, api: Api) -> None:
        self._api = api

    def find(self) -> Json | None:
        return min(self._marked(), key=age, default=None)

    def ensure(self) -> Json:
        return self.find() or make_once(
            "dago's vault",
            create=lambda: self._api.post(
                "/vaults", {"display_name": "dago", "metadata": {_MARK: "1"}}
            ),
            find=self._marked,
            discard=lambda mine: self._api.delete(route("vaults", mine["id"])),
        )

    def list(self) -> Sequence[McpServer]:
        vault = self.find()
        if vault is None:
            return []
        credentials = self._credentials(vault)
        with reading("a vault"):
            noted = [_noted(k, v) for k, v in vault["metadata"].items() if k.startswith(_OPEN)]
            return [*map(_credential, credentials), *noted]

    def get(self, server_id: str) -> McpServer:
        for server in self.list():
            if server.id == server_id:
                return server
        raise NotFoundError(f"The workspace has no MCP server {server_id}.", status=404)

    def create(
        self, *, name: str, url: str, headers: Headers | None = None, auth_type: str = HEADERS
    ) -> McpServer:
        token = _token(headers, auth_type)
        if token is None:
            return self._note(name, url)
        vault = self.ensure()
        auth = {"type": "static_bearer", "mcp_server_url": url, "token": token}
        path = route("vaults", vault["id"], "credentials")
        body = {"display_name": name, "auth": auth}
        try:
            # A URL can have only one credential, so sending it again makes no second.
            return _credential(self._api.post(path, body, idempotent=True, secrets=[token, url]))
        except WorkspaceError as error:
            servers = map(_credential, self._credentials(vault)) if error.status == 409 else ()
            same = [s for s in servers if (s.name, url_key(s.url)) == (name, url_key(url))]
            if not same:
                raise
        return self.update(same[0], headers=headers)

    def update(
        self,
        server: McpServer,
        *,
        url: str | None = None,
        headers: Headers | None = None,
        auth_type: str | None = None,
    ) -> McpServer:
        token = _token(headers, auth_type or HEADERS)
        stays = url is None or url_key(url) == url_key(server.url)
        has_secret = not server.id.startswith(_OPEN)
        if has_secret and headers is None and not stays:
            raise UnsupportedError(
                "A vault cannot move a token to another URL, nor give it back.",
                instead="Give the header again with the new URL.",
            )
        if stays and (headers is None or not (token or has_secret)):
            return server
        if stays and token and server.auth_type == HEADERS and has_secret:
            body = {"auth": {"type": "static_bearer", "token": token}}
            path = route("vaults", self.ensure()["id"], "credentials", server.id)
            return _credential(self._api.post(path, body, idempotent=True, secrets=[token]))
        made = self.create(name=server.name, url=url or server.url, headers=headers)
        self.delete(server)
        return made

    def delete(self, server: McpServer) -> None:
        if (vault := self.find()) is None:
            return
        if server.id.startswith(_OPEN):
            body = {"metadata": {server.id: None}}
            self._api.post(route("vaults", vault["id"]), body, idempotent=True)
        else:
            self._api.delete(route("vaults", vault["id"], "credentials", server.id))

    def tools(self, server: McpServer) -> Sequence[McpTool]:
        """The server's tools. Claude lists none, so dago asks the server, without its token."""
        try:
            return ask_server(server)
        except WorkspaceError as error:
            if server.headers is None:
                error.hint = (
                    "A vault never gives a token back. To list this server's tools, "
                    "add it to the local workspace too and pass `-w local`."
                )
            raise

    def oauth_provider(self, server: McpServer) -> str:
        raise _no_oauth()

    def start_auth(self, provider: str, *, scopes: Sequence[str], force_new: bool) -> AuthSession:
        raise _no_oauth()

    def poll_auth(self, session_id: str, *, wait_seconds: int) -> AuthSession:
        raise _no_oauth()

    def _marked(self) -> Sequence[Json]:
        return [v for v in self._api.items("/vaults") if _MARK in (v.get("metadata") or {})]

    def _credentials(self, vault: Json) -> Sequence[Json]:
        listed = self._api.items(route("vaults", vault["id"], "credentials"))
        return sorted((c for c in listed if "mcp_server_url" in c.get("auth", ())), key=age)

    def _note(self, name: str, url: str) -> McpServer:
        key, value = _OPEN + digest_json(url_key(url))[:16], json.dumps([name, url])
        vault = self.ensure()
        if len(value) > 512 or len({*vault["metadata"], key}) > 16:
            raise UnsupportedError(
                "The vault has room for 15 servers without a token, of 500 characters each.",
                instead="Leave it out: Claude calls such a server without its being added.",
            )
        body = {"metadata": {key: value}}
        self._api.post(route("vaults", vault["id"]), body, idempotent=True, secrets=[url])
        return _noted(key, value)


def _token(headers: Headers | None, auth_type: str) -> str | None:
    if auth_type == OAUTH:
        raise _no_oauth()
    if not headers:
        return None
    (name, value), *more = headers.items()
    scheme, _, token = value.value.strip().partition(" ")
    if more or (name.lower(), scheme.lower()) != ("authorization", "bearer") or not token.strip():
        raise UnsupportedError(
            "Claude sends a server only one header: `Authorization: Bearer TOKEN`.",
            instead="Give the token in that form, or put a gateway in front of the server.",
        )
    return token.strip()


def _no_oauth() -> UnsupportedError:
    return UnsupportedError(
        "dago cannot sign Claude in to an OAuth server.",
        instead="Give a token with --header, or add the credential to the vault `dago` "
        "in the Claude Console.",
    )


def _credential(credential: Json) -> McpServer:
    with reading("a credential"):
        return McpServer(
            id=credential["id"],
            name=credential.get("display_name") or credential["id"],
            url=credential["auth"]["mcp_server_url"],
            auth_type=OAUTH if credential["auth"]["type"] == "mcp_oauth" else HEADERS,
            hidden_headers=("Authorization",),
            created_at=moment(credential["created_at"]),
            updated_at=moment(credential["updated_at"]),
        )


def _noted(key: str, value: str) -> McpServer:
    name, url = json.loads(value)
    return McpServer(id=key, name=name, url=url, headers={})
