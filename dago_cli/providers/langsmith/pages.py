"""Listing agents, as completely as the API allows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from dago_cli.core.agent import AgentSummary, Listing, oldest_first
from dago_cli.core.errors import AuthError, WorkspaceError
from dago_cli.http.calls import Http
from dago_cli.providers.langsmith.routes import Route
from dago_cli.providers.langsmith.session import Session
from dago_cli.providers.langsmith.wire import WireError, read_items, read_summary
from dago_cli.system.tasks import Task

PAGE_SIZE = 100
MAX_PAGES = 500
FLEET_CAP = 500


def list_agents(http: Http, route: Route, *, name: str | None, archived: bool) -> Listing:
    """Oldest first, each agent once."""
    url = route.url("/agents")
    query = {"name": name or None, "page_size": PAGE_SIZE, "sort_by": "created_at"}
    if route.api != "fleet":
        return Listing(oldest_first(_walk(http, url, query, "asc").values()))
    query["is_archived"] = "true" if archived else None
    read_shared = partial(_shared_agents, http, url, query)
    shared = Task(read_shared)
    try:
        own = _past_the_cap(http, url, {**query, "audience": "user"})
    except WorkspaceError:
        with suppress(WorkspaceError):
            shared.result()  # leave no request running behind the caller
        raise
    others = shared.result()
    if not others.complete and not others:  # forbidden, which may have passed by now
        others = read_shared()
    merged = {agent.id: agent for agent in (*others, *own)}
    return Listing(oldest_first(merged.values()), complete=own.complete and others.complete)


def _shared_agents(http: Http, url: str, query: Mapping[str, Any]) -> Listing:
    try:
        return _past_the_cap(http, url, {**query, "audience": "tenant"})
    except AuthError as error:
        if error.status != 403:
            raise
        return Listing(complete=False)


def list_all(http: Http, route: Route, *, name: str | None) -> Listing | None:
    """Everyone's agents on Fleet, which audits the request. None if this key may not ask."""
    query = {"name": name, "page_size": PAGE_SIZE, "sort_by": "created_at"}
    try:
        return _past_the_cap(http, route.url("/agents"), query | {"audience": "workspace_admin"})
    except WorkspaceError as error:
        if error.status not in (400, 403, 404, 422):  # an older server does not know the audience
            raise
        return None


def _past_the_cap(http: Http, url: str, query: Mapping[str, Any]) -> Listing:
    oldest = _walk(http, url, query, "asc")
    if len(oldest) != FLEET_CAP:
        return Listing(oldest.values())
    newest = _walk(http, url, query, "desc")
    # The list is complete if the oldest and the newest overlap. If they are the very same agents,
    # the server cut the list before it sorted it, and there may be more.
    met = bool(oldest.keys() & newest.keys()) and bool(newest.keys() - oldest.keys())
    return Listing((oldest | newest).values(), complete=met)


def _walk(http: Http, url: str, query: Mapping[str, Any], order: str) -> dict[str, AgentSummary]:
    pages = walk_pages(http, url, {**query, "sort_order": order}, "agents")
    return {agent.id: agent for page in pages for agent in map(read_summary, page)}


def walk_pages(
    client: Http | Session, url: str, query: Mapping[str, Any], what: str
) -> Iterator[list[Any]]:
    cursor, seen = None, set()
    for _ in range(MAX_PAGES):
        page = client.request("GET", url, params={**query, "cursor": cursor})
        yield read_items(
            page, "threads" if isinstance(page, dict) and "threads" in page else "items"
        )
        if not page.get("next_cursor"):
            return
        # Part of a list is no answer: what is looked for may be in the rest.
        if (cursor := str(page["next_cursor"])) in seen:
            raise WireError(f"the list of {what} repeats a cursor, so it would never end")
        seen.add(cursor)
    raise WireError(f"the list of {what} goes on past {MAX_PAGES} pages")
