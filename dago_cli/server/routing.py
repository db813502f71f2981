"""How a route is declared, and what is checked before its handler is called.

`app.py` lists the routes in their order, and `core/roles.py` says which role includes which.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response

from dago_cli.core.errors import AuthError
from dago_cli.core.roles import Role, includes
from dago_cli.server.bodies import Reply, invalid, read_json, receive_body
from dago_cli.server.errors import ErrorReply
from dago_cli.service.caller import Caller
from dago_cli.service.service import Service
from dago_cli.wire.values import PREFIX

Handler = TypeVar("Handler", bound=Callable[..., Any])

_SMALL_BODY_BYTES = 16 * 1024  # parsed sooner than a thread would take it up


async def _workspace(request: Request) -> Service:
    workspace: Service = request.app.state.workspace
    return workspace


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


# A handler gets these by naming them as the type of a parameter.
TheWorkspace = Annotated[Service, Depends(_workspace)]
TheCaller = Annotated[Caller, Depends(_caller)]


class Router(APIRouter):
    def __init__(self, tag: str, prefix: str = PREFIX, error: type = ErrorReply) -> None:
        super().__init__(prefix=prefix, tags=[tag], route_class=Route)
        self._error = error

    def add(
        self, method: str, path: str, role: Role | None, **options: Any
    ) -> Callable[[Handler], Handler]:
        """Declare a route for keys with at least `role`, or with None for anyone.

        A handler that is not async runs on a thread, so it may block. It returns a value for
        `wire.values.dump`, a Response, or None for 204, and fails by raising a DagoError.
        The options are FastAPI's.
        """

        def declare(handler: Handler) -> Handler:
            gives_nothing = handler.__annotations__.get("return") == "None"
            status = options.pop("status_code", 204 if gives_nothing else 200)
            access: dict[str, Any] = {"x-role": role, "security": [{"bearer": []}] if role else []}
            self.add_api_route(
                path,
                _replying(handler, status),
                methods=[method],
                status_code=status,
                operation_id=handler.__name__,
                responses={"default": {"model": self._error, "description": "An error"}},
                openapi_extra=access | options.pop("openapi_extra", {}),
                **options,
            )
            return handler

        return declare


class Route(APIRoute):
    """A route that checks the caller's role before it reads the body."""

    @property
    def role(self) -> Role | None:
        role: Role | None = (self.openapi_extra or {})["x-role"]
        return role

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        parameters = get_flat_params(self.dependant)
        known = {each.alias for each in parameters if isinstance(each.field_info, params.Query)}

        async def check_and_handle(request: Request) -> Response:
            if self.role:
                _require_role(request.state.caller, self.role)
            if "\0" in request.scope["path"]:  # PostgreSQL cannot compare text that has one
                raise invalid("The path holds a NUL character.")
            if self.path.startswith(PREFIX):
                _check_query(request, known)
                if not (self.body_field or self.dependant.request_param_name):
                    await _require_no_body(request)
            return await handle(await _with_json(request) if self.body_field else request)

        return check_and_handle


class _JsonRequest(Request):
    """A request whose body has been read within the limits."""

    content: bytes
    value: Any

    async def body(self) -> bytes:
        return self.content

    async def json(self) -> Any:
        return self.value


async def _with_json(request: Request) -> Request:
    content = await receive_body(request) or b"{}"
    try:
        if len(content) <= _SMALL_BODY_BYTES:
            value = read_json(content)
        else:
            value = await run_in_threadpool(read_json, content)
    except ValueError as cause:
        raise invalid(f"The body is not usable JSON: {cause}") from None
    # `curl -d` calls its body a form.
    MutableHeaders(scope=request.scope)["content-type"] = "application/json"
    read = _JsonRequest(request.scope, request.receive)
    read.content, read.value = content, value
    return read


def _require_role(caller: Caller, role: Role) -> None:
    if not includes(caller.role, role):
        raise AuthError(
            f"This needs the role {role}, and the key {caller.name} has {caller.role}.",
            hint="Whoever runs the server makes keys with `dago admin key add NAME --role ROLE`.",
            code="forbidden",
        )


def _check_query(request: Request, known: set[str]) -> None:
    for name, value in request.query_params.multi_items():
        if name not in known:
            raise invalid(f"{name[:200]} is not a parameter of this route.")
        if "\0" in value:
            raise invalid(f"{name} holds a NUL character.")


async def _require_no_body(request: Request) -> None:
    if (await receive_body(request)).strip() not in (b"", b"{}"):
        raise invalid("This route takes no body.")


def _replying(handler: Callable[..., Any], status: int) -> Callable[..., Any]:
    """The handler, giving a Response. FastAPI's own encoding fails on a lone surrogate."""

    def reply(result: object) -> Response:
        if isinstance(result, Response):
            return result
        return Response(status_code=204) if status == 204 else Reply(result, status)

    @functools.wraps(handler)
    def blocking(**arguments: Any) -> Response:
        return reply(handler(**arguments))

    @functools.wraps(handler)
    async def waiting(**arguments: Any) -> Response:
        return reply(await handler(**arguments))

    return waiting if inspect.iscoroutinefunction(handler) else blocking
