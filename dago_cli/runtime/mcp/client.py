"""Speaking MCP to a registered server, over HTTP, SSE or stdio. Needs the `local` extra."""

from __future__ import annotations

import logging
import math
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import Client, ConnectionClosedError, MCPError
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.mcp import OAUTH, McpServer, McpTool, hide_server_secrets
from dago_cli.core.mcp_rules import host_fault
from dago_cli.core.stdio import is_stdio
from dago_cli.runtime.mcp.oauth import explain, make_auth, sign_in_needed
from dago_cli.runtime.mcp.replies import MAX_REPLY_BYTES, TOO_LARGE, limit_and_mend, mend_result
from dago_cli.runtime.mcp.stdio import ServerProcess
from dago_cli.system.tasks import Task

TIME_LIMIT = 20.0
START_LIMIT = 60.0  # `uvx` and `npx` may first install the server
MAX_TOOLS = 5000

_log = logging.getLogger(__name__)

# The SDK's log quotes URLs and replies, and Python would print its warnings unasked.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


class Statuses(list[int]):
    """The HTTP statuses of some messages, and whether the last one asked for an OAuth sign-in."""

    asks_for_oauth = False


# The SDK hides HTTP statuses, but sends each message in the context of the task that gave it.
_statuses: ContextVar[Statuses] = ContextVar("statuses")

_Client = partial(Client, cache=None, validate_tool_results=False, middleware=[mend_result])

Opened = tuple[Client, tuple[McpTool, ...]]


class ServerDownError(WorkspaceError):
    """The server did not list its tools, for another reason than a refused key."""


def list_tools(server: McpServer) -> tuple[McpTool, ...]:
    """Ask the server for its tools. Raises WorkspaceError."""

    async def ask() -> tuple[McpTool, ...]:
        async with connected(server) as (_, tools):
            return tools

    # On a thread of its own, since the caller's may already run an event loop.
    return Task(lambda: anyio.run(ask)).result()


def connected(
    server: McpServer, process: ServerProcess | None = None
) -> AbstractAsyncContextManager[Opened]:
    """A session and the server's tools. Raises WorkspaceError if either is not to be had.

    A stdio server is started as `process`, if the caller wants to know how it ends.
    """
    _log.debug("MCP tools/list %s", server.shown_url)
    if is_stdio(server.url):
        return _over_stdio(server, process or ServerProcess(server))
    return _over_http(server)


@asynccontextmanager
async def _over_stdio(server: McpServer, process: ServerProcess) -> AsyncIterator[Opened]:
    opened = False
    try:
        with anyio.fail_after(START_LIMIT) as limit:
            async with _Client(process.transport()) as client:
                tools = await _every_page(client)
                opened, limit.deadline = True, math.inf
                yield client, tuple(tool.without(server.secrets) for tool in tools)
    except Exception as failure:
        if opened:
            return  # its calls have reported it
        cause = root_cause(failure)
        if isinstance(cause, TimeoutError):
            reason = f"it gave no answer within {START_LIMIT:g} seconds."
        elif isinstance(cause, ConnectionClosedError):
            reason = "its command ended."
        elif isinstance(cause, OSError):
            reason = f"its command did not start ({cause.strerror})."
        else:
            reason = hide_server_secrets(_reason(cause, 0, server), [server])[:300]
        hint = cause.hint if isinstance(cause, WorkspaceError) else None
        # Not a ServerDownError: a run gains nothing by waiting for a command that fails.
        raise WorkspaceError(
            f"The MCP server {server.url} did not list its tools: {reason}{process.last_words}",
            hint=hint or _command_hint(server),
            code="mcp_server",
            status=502,
        ) from None


def _command_hint(server: McpServer) -> str:
    hint = "Check its command and its variables."
    if server.command and server.command.sandbox is not None:
        # The usual failure is "No such file" for a program that the operator can plainly see.
        hint += (
            " In the sandbox it sees only the system's programs and the folders that were given "
            "with --read or --write, so name those that its links lead to as well."
        )
    return hint


@asynccontextmanager
async def _over_http(server: McpServer) -> AsyncIterator[Opened]:
    if fault := await _address_fault(server.url, server.allowed_hosts):
        message = f"The host of the MCP server at {server.shown_url} {fault}."
        raise WorkspaceError(message, code="mcp_server", status=502)
    failure = None
    for transport in (_streamable, _older_sse):
        opened = False
        with watching() as statuses:
            try:
                with anyio.fail_after(TIME_LIMIT) as limit:
                    async with transport(server) as client:
                        tools = await _every_page(client)
                        opened, limit.deadline = True, math.inf
                        yield client, tuple(tool.without(server.secrets) for tool in tools)
                        limit.deadline = anyio.current_time() + TIME_LIMIT
                return
            except Exception as cause:
                if opened:
                    return  # the session broke or did not close, which its calls have reported
                if refusal := _oauth_refusal(cause, statuses, server):
                    raise refusal from None
                status = statuses[-1] if statuses else 0
                # Without a POST, the second attempt found no SSE server, and the first says more.
                if failure is None or statuses:
                    failure = hide_server_secrets(_reason(cause, status, server), [server])
        # This is how the specification tells a server of the older transport.
        if status not in (400, 404, 405):
            break
    kind = WorkspaceError if status in (401, 403) else ServerDownError
    raise kind(
        f"The MCP server at {server.shown_url} did not list its tools: {str(failure)[:300]}",
        code="mcp_server",
        status=502,
    )


async def _address_fault(url: str, allowed_hosts: tuple[str, ...]) -> str | None:
    """A name that resolves elsewhere a moment later gains nothing: TLS checks who answers."""
    fault = host_fault(url, allowed_hosts)
    if not fault:
        # A name that does not resolve here is left to the proxy, or to the connection's error.
        with suppress(OSError, UnicodeError), anyio.move_on_after(TIME_LIMIT):
            found = await anyio.getaddrinfo(urlsplit(url).hostname, None)
            fault = host_fault(url, (), [str(address[0]) for *_, address in found])
    return fault


@contextmanager
def watching() -> Iterator[Statuses]:
    """The HTTP statuses of the messages that are sent within the block."""
    token = _statuses.set(Statuses())
    try:
        yield _statuses.get()
    finally:
        _statuses.reset(token)


@asynccontextmanager
async def _streamable(server: McpServer) -> AsyncIterator[Client]:
    async with _http_client(server) as http:
        transport = streamable_http_client(
            server.url,
            http_client=http,
            max_sse_event_size=MAX_REPLY_BYTES,
            keep_open_on_network_error=True,
        )
        async with _Client(transport) as client:
            yield client


@asynccontextmanager
async def _older_sse(server: McpServer) -> AsyncIterator[Client]:
    async def end_if_refused(response: httpx2.Response) -> None:
        # Left alone, the SDK stops sending and lets the call wait for ever.
        is_renewed = server.login_records and response.status_code == 401
        if response.request.method == "POST" and response.is_error and not is_renewed:
            session.cancel()

    transport = sse_client(
        server.url,
        httpx_client_factory=lambda *_, **__: _http_client(server, end_if_refused),
        max_sse_event_size=MAX_REPLY_BYTES,
    )
    client = _Client(transport, mode="legacy")
    with anyio.CancelScope() as session:
        async with client:
            yield client


def _http_client(
    server: McpServer, *hooks: Callable[[httpx2.Response], Awaitable[None]]
) -> httpx2.AsyncClient:
    """A client that sends the stored credentials. The SDK follows redirects within the origin."""
    auth, headers = None, server.headers or {}
    if server.login_records:
        auth = make_auth(server.url, server.login_records, partial(oauth_http_client, server))
        headers = {}
    stored = {key: secret.value.strip() for key, secret in headers.items()}
    secure = server.url.lower().startswith("https:")
    return httpx2.AsyncClient(
        verify=_tls(secure, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")),
        auth=auth,
        headers=httpx2.Headers({**stored, **server.forwarded}, encoding="utf-8"),
        # A session's stream is silent for as long as the model thinks. Callers bound their waits.
        timeout=httpx2.Timeout(TIME_LIMIT, read=None),
        event_hooks={"response": [_note_status, limit_and_mend, *hooks]},
        # Plain HTTP means loopback, and a proxy would get the headers in the clear.
        trust_env=secure,
    )


def oauth_http_client(server: McpServer) -> httpx2.AsyncClient:
    """A client for discovery and tokens. The server says where those requests go."""

    async def require_allowed(request: httpx2.Request) -> None:
        if fault := await _address_fault(str(request.url), server.allowed_hosts):
            raise OAuthError(f"the host {request.url.host} {fault}")

    tls = _tls(True, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    return httpx2.AsyncClient(
        verify=tls,
        event_hooks={"request": [require_allowed]},
        # Plain HTTP means loopback, and a proxy would get the tokens in the clear.
        mounts={"http://": None},
    )


@cache
def _tls(trust_env: bool, *variables: str | None) -> ssl.SSLContext:
    """Loading the certificates that `variables` name costs as much as a short run."""
    return httpx2.create_ssl_context(trust_env=trust_env)


async def _note_status(response: httpx2.Response) -> None:
    if response.request.method == "POST":
        statuses = _statuses.get(Statuses())
        statuses.append(response.status_code)
        challenge = response.headers.get("www-authenticate", "").lower()
        statuses.asks_for_oauth = response.status_code == 401 and "bearer" in challenge


async def _every_page(client: Client) -> list[McpTool]:
    tools: dict[str, McpTool] = {}
    asked: set[str | None] = set()
    cursor = None
    # An empty cursor is a cursor. One that comes again would lead round in a circle.
    while cursor not in asked:
        asked.add(cursor)
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            hints = tool.annotations
            marks = hints.model_dump(by_alias=True, exclude_none=True) if hints else {}
            tools[tool.name] = McpTool(tool.name, tool.description or "", tool.input_schema, marks)
        if len(tools) > MAX_TOOLS:
            raise WorkspaceError(f"it has more than {MAX_TOOLS:,}.")
        cursor = page.next_cursor
    return list(tools.values())


def root_cause(cause: BaseException) -> BaseException:
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    return (cause.__cause__ or cause) if isinstance(cause, ConnectionClosedError) else cause


def _oauth_refusal(
    cause: BaseException, statuses: Statuses, server: McpServer
) -> WorkspaceError | None:
    if isinstance(cause := root_cause(cause), OAuthError):
        return explain(cause, server)
    # A server that takes keys as well sends the same challenge for a wrong key.
    if statuses.asks_for_oauth and server.auth_type != OAUTH and not server.headers:
        return sign_in_needed(server, "wants an OAuth sign-in, or else a key in a header")
    return None


def _reason(cause: BaseException, status: int, server: McpServer) -> str:
    cause = root_cause(cause)
    if isinstance(cause, TimeoutError | httpx2.TimeoutException):
        return f"it gave no answer within {TIME_LIMIT:g} seconds."
    if isinstance(cause, httpx2.ConnectError):
        return f"it cannot be reached ({cause})."
    if TOO_LARGE in str(cause):
        return f"{TOO_LARGE}."
    if status in (401, 403) and not server.headers:
        return f"it wants a key (HTTP {status}), and no header is stored for it."
    if status in (401, 403):
        return f"it refused the stored headers (HTTP {status})."
    if 300 <= status < 400:
        return f"it redirects elsewhere (HTTP {status}), and stored headers do not follow."
    if status >= 400:
        return f"it answered HTTP {status} ({cause})."
    if isinstance(cause, MCPError | WorkspaceError) and "Failed to parse" not in str(cause):
        return str(cause)
    # A parser's message quotes a piece of the reply, and a piece of a secret cannot be masked.
    return f"its answer was cut off or is not MCP ({type(cause).__name__})."
