"""What a route's handler is given, and how a handler becomes a Starlette route."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from dago_cli.core.roles import Role, includes
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.caller import Caller
from dago_cli.service.store.agents import AgentStore
from dago_cli.service.threads import ThreadService
from tests.support.langsmith.bodies import B, checked, invalid, read_json, receive_body

APIS = ("fleet", "deepagents")


class Call:
    """One request. `api` is `fleet` or `deepagents`, or empty outside their prefixes.

    Repeats of a query name are joined with commas.
    """

    def __init__(self, request: Request, content: bytes) -> None:
        self.request = request
        self.workspace: LocalWorkspace = request.app.state.workspace
        self.api = next((api for api in APIS if request.scope["root_path"].endswith(api)), "")
        self.params: dict[str, str] = request.path_params
        query = request.query_params
        self.query = {name: ",".join(query.getlist(name)) for name in query}
        try:
            parsed = read_json(content) if content else None
        except ValueError as cause:
            raise invalid(f"The body is not usable JSON: {cause}") from None
        if not isinstance(parsed, dict | None):
            raise invalid("The body must be a JSON object.")
        self.json: dict[str, Any] = parsed or {}

    @property
    def actor(self) -> str:
        """The name of the caller's key."""
        return str(self.request.state.key.name)

    @property
    def caller(self) -> Caller:
        caller: Caller = self.request.state.key.caller
        return caller

    @property
    def agents(self) -> AgentStore:
        """The store, which records its writes under the caller's key."""
        return AgentStore(self.workspace.database, self.actor)

    @property
    def threads(self) -> ThreadService:
        return ThreadService(self.workspace.database, self.caller)

    def may(self, role: Role) -> bool:
        return includes(self.request.state.key.role, role)

    def body(self, model: type[B]) -> B:
        return checked(model, self.json)

    def required(self, name: str) -> str:
        if not (text := self.query.get(name)):
            raise invalid(f"{name} is required.")
        return text

    def flag(self, name: str) -> bool:
        return self.query.get(name, "").lower() in ("true", "1")

    def number(self, name: str, *, default: int, least: int = 0) -> int:
        text = self.query.get(name) or str(default)
        if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < least:
            raise invalid(f"{name} must be a whole number, {least} or more.")
        return int(text)

    def choice(self, name: str, choices: Collection[str], *, default: str) -> str:
        text = self.query.get(name) or default
        if text not in choices:
            raise invalid(f"{name} must be one of {', '.join(choices)}.")
        return text


class Reply(JSONResponse):
    def render(self, content: Any) -> bytes:
        # A model's text may hold a lone surrogate, which comes out as its JSON escape.
        text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="backslashreplace")


class Endpoint(Route):
    """A route for keys with at least `role`, or with None for anyone.

    The handler runs on a thread, so it may block. It returns JSON, a Response, or None for 204,
    and fails by raising a DagoError.
    """

    def __init__(
        self, method: str, path: str, handler: Callable[[Call], object], role: Role | None
    ):
        super().__init__(path, self._respond, methods=[method], name=handler.__name__)
        self.method, self.handler, self.role = method, handler, role

    async def _respond(self, request: Request) -> Response:
        if self.role and not includes((key := request.state.key).role, self.role):
            detail = f"This needs the role {self.role}, and the key {key.name} has {key.role}."
            raise invalid(detail, status=403, code="forbidden")
        content = await receive_body(request) if self.role else b""
        return await run_in_threadpool(self._answer, request, content)

    def _answer(self, request: Request, content: bytes) -> Response:
        result = self.handler(Call(request, content))
        if isinstance(result, Response):
            return result
        return Response(status_code=204) if result is None else Reply(result)
