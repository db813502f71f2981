"""What every protocol asks about its client: whom it speaks for, and whether it is still there."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from dago_cli.server.bodies import invalid
from dago_cli.service.caller import Caller

T = TypeVar("T")


def caller_of(request: Request, *named: str | None) -> Caller:
    """The key's caller, for the user whom `Dago-User` or the body has `named`."""
    try:
        users = {raw.encode("latin-1").decode() for raw in request.headers.getlist("dago-user")}
    except UnicodeError:
        raise invalid("The header Dago-User is not UTF-8.", code="invalid_user") from None
    users |= {name for name in named if name is not None}
    if len(users) > 1:
        message = "Dago-User, safety_identifier and user must not name different users."
        raise invalid(message, code="invalid_user")
    caller: Caller = request.state.caller
    return caller.for_user(next(iter(users), None))


async def while_connected(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """The result of `work`, which is cancelled if the client leaves. The body has been read."""

    async def leaving() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, left = asyncio.create_task(work), asyncio.create_task(leaving())
    try:
        await asyncio.wait([working, left], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        left.cancel()
