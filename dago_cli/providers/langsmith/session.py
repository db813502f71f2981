"""Requests to whichever API the workspace speaks.

The first real request is the test of a route. Only when it is turned away are others tried.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from dago_cli.core.errors import AuthError, NotFoundError, RefusedError, WorkspaceError
from dago_cli.core.target import Target
from dago_cli.http.calls import Http
from dago_cli.http.replies import NoRouteError
from dago_cli.providers.langsmith.http import service
from dago_cli.providers.langsmith.routes import Route, candidates, first_choice, note_file, remember
from dago_cli.providers.langsmith.wire import read_items

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")


class Session:
    def __init__(self, target: Target, *, transport: httpx.BaseTransport | None = None) -> None:
        self.target = target
        self.http = Http(service(target), transport=transport)
        self._candidates = candidates(target)
        self._lock = threading.RLock()
        self._note = note_file(target) if len(self._candidates) > 1 else None
        # What to try first, or None while `auto` has nothing to go on.
        self._route = first_choice(target, self._note, self._candidates) if self._note else None
        if self._route is None and target.api != "auto":
            self._route = self._candidates[0]
        self._proven = False  # whether that route has served agents in this session
        self._returned_to_fleet = False  # from the older API, so some lists may lack agents
        self._fleet_is_absent = False

    @property
    def route(self) -> Route:
        """The API that the workspace speaks. It is asked only if no earlier request has told."""
        with self._lock:
            if self._route is None:
                return self._search(self._probe)
            return self._route

    @property
    def api(self) -> str:
        return self.route.api

    @property
    def is_fleet(self) -> bool:
        return self.api == "fleet"

    @property
    def root(self) -> str:
        """The URL that `/v1` follows, as far as is known without asking."""
        return self._guess().root

    def surely(self, api: str) -> bool:
        """Whether this API was chosen or has just answered, and is not merely remembered."""
        return self.api == api and (self._proven or self.target.api == api)

    def request(self, method: str, path: str, **options: Any) -> Any:
        """`Http.request` for a path below the API's prefix. Quote ids with `segment`."""

        def call(route: Route) -> Any:
            return self.http.request(method, route.url(path), **options)

        return self._healing(call, self._guess() if method == "GET" else self.route)[1]

    @contextmanager
    def stream(
        self, method: str, path: str, *, body: Any, timeout: float | None
    ) -> Iterator[httpx.Response]:
        with ExitStack() as stack:

            def call(route: Route) -> httpx.Response:
                opening = self.http.stream(method, route.url(path), body=body, timeout=timeout)
                return stack.enter_context(opening)

            yield self._healing(call, self.route)[1]

    def on_agent(self, call: Callable[[Route], T], *, writes: bool = False) -> T:
        """Make a call about one agent. A NotFoundError comes only from a route that works."""
        with ExitStack() as stack:
            if self._route is None:
                stack.enter_context(self._lock)  # the other threads wait for this one's answer
                if self._route is not None:
                    stack.close()
            route, result = self._healing(call, self.route if writes else self._guess())
            self._settle(route)
            return result

    def on_list(self, call: Callable[[Route], T]) -> T:
        """Make a call that lists agents. If the route refuses that, the others are tried."""
        with self._lock:
            route = self._route
            if route is None:
                return self._search(call)
        try:
            result = call(route)
        except WorkspaceError as error:
            if not self._turned_away(error):
                raise
            with self._lock:
                if self._route == route:
                    return self._search(call, {route: error})
            return call(self.route)
        self._settle(route)
        return result

    def confirm_api(self) -> bool:
        """Ask Fleet again after a fallback, because the older API lists only the key's own agents.

        True if the session has gone back to Fleet. Only a missing route confirms the fallback.
        """
        with self._lock:
            if self.target.api != "auto" or self.api == "fleet" or self._fleet_is_absent:
                return self._returned_to_fleet
            if self._returned_to_fleet:  # and was turned away once more
                raise _unconfirmed_fallback()
            try:
                fleet = self._probe(Route(self.route.root, "fleet"))
            except (NoRouteError, NotFoundError):
                self._fleet_is_absent = True
            except AuthError as error:
                raise _unconfirmed_fallback() from error
            else:
                self._settle(fleet, found=True)
            return self._returned_to_fleet

    def close(self) -> None:
        self.http.close()

    def _guess(self) -> Route:
        with self._lock:
            return self._route or self._candidates[0]

    def _healing(self, call: Callable[[Route], T], route: Route) -> tuple[Route, T]:
        """Make the call, and once more on another route if this one proves to be the wrong one."""
        try:
            return route, call(route)
        except WorkspaceError as error:
            if not self._turned_away(error):
                raise
            with self._lock:
                doubtful = self._route == route and isinstance(error, NoRouteError)
                if doubtful or not self._proven:
                    self.on_list(self._probe)
                better = self.route
            if better == route:
                raise
        return better, call(better)

    def _search(
        self, call: Callable[[Route], T], failed: dict[Route, WorkspaceError] | None = None
    ) -> T:
        failed = failed or {}
        for route in self._candidates:
            # A 403 shows where the server is, so no other root is worth asking.
            forbidden = {known.root for known in failed if isinstance(failed[known], AuthError)}
            if route in failed or (forbidden and route.root not in forbidden):
                continue
            try:
                result = call(route)
            except WorkspaceError as error:
                if not self._turned_away(error):
                    raise
                failed[route] = error
            else:
                self._settle(route, found=True)
                return result
        self._proven = False
        errors = [failed[route] for route in self._candidates if route in failed]
        if refused := [error for error in errors if isinstance(error, AuthError)]:
            raise refused[0]
        asked = "Fleet or deepagents" if self.target.api == "auto" else self.target.api
        raise NoRouteError(
            f"The endpoint has no {asked} API. {errors[0].message}",
            hint="Check that the endpoint is the API's address and not the web page's."
            + ("" if self.target.api == "auto" else " DAGO_API=auto tries both APIs."),
            status=errors[0].status,
        )

    def _probe(self, route: Route) -> Route:
        read_items(self.http.request("GET", route.url("/agents"), params={"page_size": 1}), "items")
        return route

    def _settle(self, route: Route, *, found: bool = False) -> None:
        with self._lock:
            if self._route is None or (found and self._route != route):
                was_fallback = self._route is not None and self._route.api != "fleet"
                self._returned_to_fleet |= was_fallback and route.api == "fleet"
                self._route = route
                if self._note:
                    remember(self._note, route)
            self._proven = self._proven or self._route == route

    def _turned_away(self, error: WorkspaceError) -> bool:
        forbidden = error.status == 403 and self.target.api == "auto"
        return forbidden or isinstance(error, NoRouteError | NotFoundError)


def _unconfirmed_fallback() -> RefusedError:
    return RefusedError(
        "Fleet turned this key away, and the older API lists only the key's own agents. "
        "So dago cannot tell whether this agent exists, and creates none.",
        hint="Try again. If the key is not meant to use Fleet, set DAGO_API=deepagents.",
        code="fleet_forbidden",
    )
