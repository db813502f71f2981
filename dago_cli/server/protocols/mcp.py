"""The route of MCP, and the check of where a request to it comes from."""

from __future__ import annotations

import re
from importlib import import_module

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from dago_cli.server.bodies import invalid
from dago_cli.server.protocols.clients import caller_of
from dago_cli.server.routing import Router, TheWorkspace

router = Router("mcp", prefix="")

_LOOPBACK = r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?"


@router.add("POST", "/mcp", "app", response_model=None)
async def serve_mcp(workspace: TheWorkspace, request: Request) -> Response:
    """MCP over streamable HTTP. Each agent that the key may call is a tool of its name."""
    _check_source(request)
    # The SDK is slow to load, and most servers are never asked for it.
    tools = await run_in_threadpool(import_module, "dago_cli.server.protocols.mcp_tools")
    exchange: Response = tools.Exchange(request, workspace, caller_of(request))
    return exchange


def _check_source(request: Request) -> None:
    """Refuse a web page that has pointed its own name at this server (DNS rebinding).

    Behind a proxy dago does not know its names, so any Host passes there. A browser still sends
    the page's Origin, and a page cannot take over an HTTPS origin without its certificate.
    """
    host, origin = (request.headers.get(name, "").lower() for name in ("host", "origin"))
    if request.app.state.loopback_only and not re.fullmatch(_LOOPBACK, host):
        raise invalid("The Host is not this server's.", status=421, code="wrong_host")
    if origin and origin != f"https://{host}" and not re.fullmatch(f"https?://{_LOOPBACK}", origin):
        raise invalid("A page of this Origin may not call here.", status=403, code="wrong_origin")
