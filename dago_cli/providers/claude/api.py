"""The HTTP client for Claude's API: headers, limits and paging."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from dago_cli.core.documents import Json
from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.core.target import Target
from dago_cli.core.urls import segment
from dago_cli.http.calls import Http, Part
from dago_cli.http.client import httpx
from dago_cli.http.service import Service, sendable_key
from dago_cli.providers.table import vendor_of

_SILENCE_SECONDS = 300.0  # a stream carries pings, so a longer silence is a dead connection


class Api:
    def __init__(self, target: Target, transport: httpx.BaseTransport | None) -> None:
        key = sendable_key(target, variable=vendor_of(target).key_variables[0])
        chosen = {"anthropic-workspace-id": target.workspace_id} if target.workspace_id else {}
        service = Service(
            key=key,
            headers={
                "x-api-key": key,
                "anthropic-version": "2026-10-21",
                "anthropic-beta": "managed-agents-2026-04-01",
                **chosen,
            },
            requests_per_minute=1150,
            writes_per_minute=290,
            forbidden_hint="Check that the key may use Managed Agents in this workspace.",
        )
        self._http = Http(service, transport=transport)
        self._base = base_url(target)

    def get(self, path: str, query: Json | None = None) -> Json:
        return _object(self._http.request("GET", self._base + path, params=query))

    def post(
        self,
        path: str,
        body: Json | None = None,
        *,
        files: Sequence[Part] = (),
        idempotent: bool = False,
        secrets: Sequence[str] = (),
    ) -> Json:
        url = self._base + path
        return _object(
            self._http.request(
                "POST", url, body=body, files=files, idempotent=idempotent, secrets=secrets
            )
        )

    def delete(self, path: str) -> None:
        """Delete it, if it exists."""
        try:
            self._http.request("DELETE", self._base + path)
        except NotFoundError:
            return

    def items(self, path: str, query: Json | None = None) -> Iterator[Json]:
        """All of a list. A page is asked for only when the one before is used up."""
        query, cursors = {"limit": 100, **(query or {})}, set()
        while True:
            items, cursor = self.page(path, query)
            yield from items
            if cursor is None:
                return
            if cursor in cursors:
                raise WorkspaceError(f"The service's list of {path} goes round in a circle.")
            cursors.add(cursor)
            query["page"] = cursor

    def page(self, path: str, query: Json) -> tuple[list[Json], str | None]:
        reply = self.get(path, query)
        with reading(f"a page of {path}"):
            return [_object(item) for item in reply["data"]], reply.get("next_page") or None

    def download(self, path: str) -> bytes:
        return self._http.download(self._base + path)

    def stream(self, path: str, query: Json) -> AbstractContextManager[httpx.Response]:
        url = f"{self._base}{path}?{urlencode(query)}"
        return self._http.stream("GET", url, timeout=_SILENCE_SECONDS)

    def close(self) -> None:
        self._http.close()


def base_url(target: Target) -> str:
    return target.endpoint.removesuffix("/v1") + "/v1"


def route(*parts: str) -> str:
    """A path in which each part stays one segment, whatever it holds."""
    return "".join(f"/{segment(part)}" for part in parts)


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turn a reply of the wrong shape into an error. The block must make no request."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise WorkspaceError(
            f"The service sent {what} that dago cannot read.",
            hint="Check the endpoint, and whether there is a newer dago.",
            code="bad_reply",
        ) from error


def moment(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def age(item: Json) -> tuple[datetime, str]:
    """A sort key that puts the oldest first, in the same order on every machine."""
    with reading("a resource"):
        return moment(item["created_at"]), item["id"]


def _object(value: Any) -> Json:
    with reading("a reply"):
        return {**value}
