"""MCP servers, in one vault that dago marks as its own.

A server with a token or a login is a credential. Any other is noted in the vault's metadata.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property

from dago_cli.core.documents import Json, section
from dago_cli.core.errors import NotFoundError, UnsupportedError, WorkspaceError
from dago_cli.core.files import digest_json
from dago_cli.core.mcp import HEADERS, OAUTH, Headers, McpServer, McpTool
from dago_cli.core.oauth import Login
from dago_cli.core.owners import no_owners
from dago_cli.core.urls import url_key
from dago_cli.providers.claude.api import Api, age, moment, reading, route
from dago_cli.providers.claude.duplicates import make_once
from dago_cli.providers.claude.sign_ins import VaultSignIns
from dago_cli.runtime.mcp.lazy import ask_server

_MARK = "dago_vault"
_OPEN = "server_"  # starts the id and the metadata key of a server without a token
_SIGNED_OUT = f"{_OPEN}oauth_"  # and of one that waits for a sign-in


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
        self,
        *,
        name: str,
        url: str,
        headers: Headers | None = None,
        auth_type: str = HEADERS,
        forward_user: bool = False,
    ) -> McpServer:
        if forward_user:
            raise no_owners()
        token = _token(headers)
        if token is None:
            return self._note(name, url, auth_type)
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
        name: str | None = None,
        url: str | None = None,
        headers: Headers | None = None,
        auth_type: str | None = None,
        forward_user: bool | None = None,
    ) -> McpServer:
        if forward_user:
            raise no_owners()
        if (url, headers, auth_type) != (None, None, None):
            server = self._change(server, url, headers, auth_type or server.auth_type)
        if name is None or name == server.name:
            return server
        if server.id.startswith(_OPEN):
            return self._note(name, server.url, server.auth_type)
        return _credential(self._post_to(server, {"display_name": name}))

    def _change(
        self, server: McpServer, url: str | None, headers: Headers | None, auth_type: str
    ) -> McpServer:
        token = None if auth_type == OAUTH else _token(headers)
        stays = url is None or url_key(url) == url_key(server.url)
        has_secret = not server.id.startswith(_OPEN)
        if OAUTH in (auth_type, server.auth_type):
            if stays and auth_type == server.auth_type:
                return server
            self.delete(server)  # first, since a URL can have only one credential
            given = headers if token else None
            return self.create(
                name=server.name, url=url or server.url, headers=given, auth_type=auth_type
            )
        if has_secret and headers is None and not stays:
            raise UnsupportedError(
                "A vault cannot move a token to another URL, nor give it back.",
                instead="Give the header again with the new URL.",
            )
        if stays and (headers is None or not (token or has_secret)):
            return server
        if stays and token and has_secret:
            body = {"auth": {"type": "static_bearer", "token": token}}
            return _credential(self._post_to(server, body, token))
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

    @cached_property
    def sign_ins(self) -> VaultSignIns:
        return VaultSignIns(self)

    def store_login(self, server: McpServer, auth: Json, secrets: Sequence[str]) -> McpServer:
        """Make a new `mcp_oauth` credential, since an update cannot change one's client."""
        if not server.id.startswith(_OPEN):
            server = self.drop_login(server)
        vault = self.ensure()
        body = {"display_name": server.name, "auth": auth}
        path = route("vaults", vault["id"], "credentials")
        try:
            made = _credential(self._api.post(path, body, idempotent=True, secrets=secrets))
        except WorkspaceError as error:
            # The request was sent again after a lost reply, or another sign-in was quicker.
            servers = map(_credential, self._credentials(vault)) if error.status == 409 else ()
            if not (same := [s for s in servers if s.login and s.is_at(server.url)]):
                raise
            made = same[0]
        self.delete(server)
        return made

    def drop_login(self, server: McpServer) -> McpServer:
        noted = self._note(server.name, server.url, OAUTH)
        self.delete(server)
        return noted

    def _marked(self) -> Sequence[Json]:
        return [v for v in self._api.items("/vaults") if _MARK in (v.get("metadata") or {})]

    def _credentials(self, vault: Json) -> Sequence[Json]:
        listed = self._api.items(route("vaults", vault["id"], "credentials"))
        return sorted((c for c in listed if "mcp_server_url" in c.get("auth", ())), key=age)

    def _post_to(self, server: McpServer, body: Json, *secrets: str) -> Json:
        path = route("vaults", self.ensure()["id"], "credentials", server.id)
        return self._api.post(path, body, idempotent=True, secrets=secrets)

    def _note(self, name: str, url: str, auth_type: str) -> McpServer:
        prefix = _SIGNED_OUT if auth_type == OAUTH else _OPEN
        key, value = prefix + digest_json(url_key(url))[:16], json.dumps([name, url])
        vault = self.ensure()
        if len(value) > 512 or len({*vault["metadata"], key}) > 16:
            raise UnsupportedError(
                "The vault has room for 15 servers without a token, of 500 characters each.",
                instead="Leave it out: Claude calls such a server without its being added.",
            )
        body = {"metadata": {key: value}}
        self._api.post(route("vaults", vault["id"]), body, idempotent=True, secrets=[url])
        return _noted(key, value)


def _token(headers: Headers | None) -> str | None:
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


def _credential(credential: Json) -> McpServer:
    with reading("a credential"):
        is_oauth = credential["auth"]["type"] == "mcp_oauth"
        return McpServer(
            id=credential["id"],
            name=credential.get("display_name") or credential["id"],
            url=credential["auth"]["mcp_server_url"],
            auth_type=OAUTH if is_oauth else HEADERS,
            hidden_headers=() if is_oauth else ("Authorization",),
            login=_login(credential["auth"]) if is_oauth else None,
            created_at=moment(credential["created_at"]),
            updated_at=moment(credential["updated_at"]),
        )


def _login(auth: Json) -> Login:
    """A vault does not say whether a refresh has failed."""
    refresh, ends = section(auth, "refresh"), auth.get("expires_at")
    ran_out = not refresh and ends and moment(ends) < datetime.now(UTC)
    scopes = tuple(str(refresh.get("scope") or "").split())
    return Login("lapsed" if ran_out else "signed_in", scopes=scopes)


def _noted(key: str, value: str) -> McpServer:
    name, url = json.loads(value)
    if key.startswith(_SIGNED_OUT):
        return McpServer(id=key, name=name, url=url, auth_type=OAUTH, headers={}, login=Login())
    return McpServer(id=key, name=name, url=url, headers={})
