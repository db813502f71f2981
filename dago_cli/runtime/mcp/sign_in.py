"""Signing in to an OAuth server, and out again. Needs the `local` extra."""

from __future__ import annotations

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar
from urllib.parse import parse_qs

import anyio
from mcp.client import oauth

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.mcp import OAUTH, McpServer
from dago_cli.core.oauth import SETTINGS, LoginRecords, MemoryRecords, SignInRequest
from dago_cli.runtime.mcp.client import connected, oauth_http_client
from dago_cli.runtime.mcp.oauth import Settings, SignInNeededError, explain, make_auth
from dago_cli.system.tasks import Task

T = TypeVar("T")

_PENDING_SECONDS = 3600


class SignIn:
    """One server's sign-in. Any process with the same records can finish what another started.

    `caller` names the API key that asks, and only the one that started a sign-in may finish it.
    The present login stays in force until a new one has succeeded.
    """

    def __init__(self, server: McpServer, records: LoginRecords, caller: str | None = None) -> None:
        self._server = replace(server, auth_type=OAUTH, login_records=records)
        self._records = records
        self._caller = caller
        self._session = f"key {caller}"

    def start(self, request: SignInRequest) -> str | None:
        """The URL to sign in at, or None if the workspace is signed in without a browser."""
        return self._run(partial(self._start, request))

    def finish(self, callback_url: str) -> None:
        """Take the address that the browser came back to."""
        state = parse_qs(callback_url.partition("?")[2]).get("state", [""])[0]
        if (pending := self._records.get(_pending_key(state))) is None:
            raise WorkspaceError(
                f"That address belongs to no sign-in to {self._server.name}, or it has expired.",
                hint="Give the whole address that the browser ended at, or start again.",
                code="oauth_failed",
                status=400,
            )
        settings = Settings.read(pending)
        auth = self._auth(settings)
        self._run(partial(auth.finish_authorization, callback_url, session_id=self._session))
        self._save(SETTINGS, settings)
        self._records.swap(_pending_key(state), pending, None, None)

    def end(self) -> bool:
        """Delete the tokens. Says whether the authorization server also revoked them."""
        return self._run(self._auth().delete_tokens)

    def tokens(self) -> oauth.Tokens:
        """Those of a sign-in that has just finished."""
        tokens = self._run(self._auth().get_tokens)
        assert tokens is not None
        return tokens

    async def _start(self, request: SignInRequest) -> str | None:
        stored = Settings.read(self._records.get(SETTINGS))
        settings = await self._settings_for(request, stored)
        challenge = None
        if not (request.force_new or request.client_id):
            try:
                if await self._holds(request.scopes):
                    return None
            except SignInNeededError as refusal:
                challenge = refusal.challenge
        if settings.client_credentials:
            # Tried apart from the records, so that a wrong secret spoils no login that works.
            await self._auth(settings, MemoryRecords(self._records.secrets)).refresh()
            await self._auth().delete_tokens()
            self._save(SETTINGS, settings)
            return None
        started = await self._auth(settings).start_authorization(
            challenge,
            session_id=self._session,
            # As additional scopes, they also keep those that the login has.
            additional_scopes=() if request.force_new else request.scopes,
            redirect_uri=f"http://127.0.0.1:{request.port}/{{issuer_hash}}/callback",
        )
        self._save(_pending_key(started.state), settings, _PENDING_SECONDS)
        return started.url

    async def _settings_for(self, request: SignInRequest, stored: Settings) -> Settings:
        settings = stored
        if request.client_id:
            secret = request.client_secret.value if request.client_secret else None
            self._records.secrets.update([secret] if secret else [])
            found = await self._auth(Settings(), MemoryRecords()).discover()
            issuer = found.authorization_server.issuer
            settings = Settings(issuer, request.client_id, secret, request.client_credentials)
        scopes = list(request.scopes) or settings.scopes
        if not request.force_new and request.scopes:
            scopes = list(dict.fromkeys([*(settings.scopes or ()), *request.scopes]))
        port = request.port if settings.client_id and not settings.client_credentials else None
        return replace(settings, scopes=scopes, connected_by=self._caller, port=port)

    async def _holds(self, scopes: tuple[str, ...]) -> bool:
        """Whether the server accepts the login now. Only asking it shows a revocation."""
        try:
            async with connected(self._server):
                pass
        except SignInNeededError:
            raise
        except WorkspaceError:
            return False
        status = await self._auth().status()
        return status.state == "authorized" and set(scopes) <= set(status.scopes)

    def _auth(
        self, settings: Settings | None = None, records: LoginRecords | None = None
    ) -> oauth.UserAuth:
        http_client = partial(oauth_http_client, self._server)
        return make_auth(self._server.url, records or self._records, http_client, settings)

    def _save(self, key: str, settings: Settings, ttl: int | None = None) -> None:
        while not self._records.swap(key, self._records.get(key), settings.as_record(), ttl):
            continue

    def _run(self, step: Callable[[], Awaitable[T]]) -> T:
        try:
            # On a thread of its own, since the caller's may already run an event loop.
            return Task(lambda: anyio.run(step)).result()
        except oauth.OAuthError as cause:
            raise explain(cause, self._server) from None


def _pending_key(state: str) -> str:
    return f"{SETTINGS}:{hashlib.sha256(state.encode(errors='replace')).hexdigest()}"
