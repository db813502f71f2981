from __future__ import annotations

import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dago_cli.commands.app import App, Command, workspace_options
from dago_cli.commands.mcp_servers.options import server_argument
from dago_cli.commands.option_types import whole_number
from dago_cli.config.variables import read_variables
from dago_cli.core.errors import (
    ConfigError,
    DagoError,
    TimeLimitError,
    UnsupportedError,
    UsageError,
)
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import OAUTH, McpServer
from dago_cli.core.oauth import SignInRequest
from dago_cli.core.secret import api_key
from dago_cli.mcp_servers import oauth
from dago_cli.mcp_servers.lookup import find_server
from dago_cli.ui.prompts import can_ask
from dago_cli.ui.text import one_line
from dago_cli.workspace.registry import HostedSignIns, LoopbackSignIns, Registry

if TYPE_CHECKING:
    from dago_cli.mcp_servers.callback import CallbackListener

_SIGN_IN_OPTIONS = (
    click.option(
        "--scope", "scopes", multiple=True, metavar="SCOPE", help="A scope to ask for. Repeatable."
    ),
    click.option("--force-new", is_flag=True, help="Sign in even if an earlier sign-in holds."),
    click.option(
        "--timeout",
        type=whole_number(0, 86400),
        default=300,
        metavar="SECONDS",
        help="How long to wait for the sign-in (default: 300). 0 starts it and returns.",
    ),
    click.option("--no-browser", is_flag=True, help="Only print the URL to sign in at."),
    click.option(
        "--port",
        type=whole_number(1, 65535),
        metavar="PORT",
        help="The loopback port that the browser comes back to (default: a free one).",
    ),
    click.option("--client-id", metavar="ID", help="A client that you registered yourself."),
    click.option(
        "--client-secret-env",
        metavar="VAR",
        help="The variable with that client's secret, or its private key in PEM form.",
    ),
    click.option(
        "--client-credentials", is_flag=True, help="Sign in as that client, without a browser."
    ),
)


@dataclass(frozen=True)
class Choices:
    """The values of `sign_in_options`."""

    scopes: tuple[str, ...]
    force_new: bool
    timeout: int
    no_browser: bool
    port: int | None
    client_id: str | None
    client_secret_env: str | None
    client_credentials: bool

    @property
    def for_loopback(self) -> str | None:
        """An option that was given, and that means nothing where the workspace hosts sign-ins."""
        return "--client-id" if self.client_id else "--port" if self.port else None

    def request(self, app: App) -> SignInRequest:
        """Its port is still to be set."""
        secret = None
        if variable := self.client_secret_env:
            values = read_variables([variable], Path.cwd(), warn=app.out.warn)
            if not (value := values.get(variable, "").strip()):
                # The name is not shown: with `$VAR` the shell has put the secret in its place.
                raise ConfigError(
                    "The variable that --client-secret-env names is not set, or is empty.",
                    hint="Give its name without a dollar sign, and set it in the shell or in .env.",
                    code="unset_variable",
                )
            secret = api_key(value)
        scopes = tuple(word for scope in self.scopes for word in scope.split())
        request = SignInRequest(
            0, scopes, self.force_new, self.client_id, secret, self.client_credentials
        )
        if request.fault:
            raise UsageError(request.fault)
        return request


def sign_in_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_SIGN_IN_OPTIONS):
        function = option(function)
    return function


@click.command(
    "connect",
    cls=Command,
    examples=[
        "dago mcp-servers connect mail",
        "dago mcp-servers connect mail --scope read --scope send --no-browser",
        "dago mcp-servers connect crm --client-id dago --client-secret-env CRM_SECRET",
    ],
)
@server_argument
@sign_in_options
@click.option(
    "--callback",
    metavar="ADDRESS",
    help="Finish an earlier sign-in with the address that the browser ended at.",
)
@workspace_options
def command(
    app: App,
    server_name: str,
    callback: str | None,
    env: str | None,
    workspace: str | None,
    **given: Any,
) -> None:
    """Sign in to an OAuth server. Every agent of the workspace then uses that login."""
    choices = Choices(**given)
    request = choices.request(app)
    registry = app.workspace_in(env, workspace).registry
    server, sign_ins = find_server(registry.list(), server_name), registry.sign_ins
    has_headers = server.headers != {} or isinstance(sign_ins, HostedSignIns)
    if server.auth_type != OAUTH and has_headers:
        raise DagoError(
            f"{server.name} uses headers, not OAuth, so there is nothing to connect.",
            hint="To switch it over:\n    "
            + suggest("mcp-servers update", server.id, "--auth-type", "oauth"),
            code="not_oauth",
        )
    if callback is None:
        server, connection = sign_in(app, registry, server, choices, request)
    elif isinstance(sign_ins, HostedSignIns) or not sign_ins.can_finish_later:
        raise _not_here("--callback")
    else:
        server = sign_ins.finish(server, callback.strip())
        connection = _report(app, server, None, completed=True)
    app.out.data({"server": server.as_json(), "connection": connection})


def sign_in(
    app: App, registry: Registry, server: McpServer, choices: Choices, request: SignInRequest
) -> tuple[McpServer, dict[str, str | None]]:
    """Returns the server as it is afterwards, and the outcome as JSON."""
    if isinstance(sign_ins := registry.sign_ins, HostedSignIns):
        return _hosted_sign_in(app, sign_ins, server, choices)
    if not (choices.timeout or sign_ins.can_finish_later):
        raise _not_here("--timeout 0")
    url, callback = _ask_browser(app, sign_ins, server, choices, request)
    if url is None:
        server = registry.get(server.id)
    elif callback:
        server = sign_ins.finish(server, callback)
    else:
        finish = suggest("mcp-servers connect", server.name, "--callback", "ADDRESS")
        later = f"When you have signed in, copy the browser's address and run `{finish}`."
        if choices.timeout:
            raise TimeLimitError(
                f"The sign-in was not completed within {choices.timeout} s.",
                hint=later if sign_ins.can_finish_later else "Run the command again.",
            )
        app.out.note(f"Not waiting. {later}")
    return server, _report(app, server, url, completed=url is None or callback is not None)


def _ask_browser(
    app: App, sign_ins: LoopbackSignIns, server: McpServer, choices: Choices, request: SignInRequest
) -> tuple[str | None, str | None]:
    """The URL to sign in at, if one is needed, and the address that came back in time."""
    from dago_cli.mcp_servers.callback import CallbackListener

    last_port = server.login.port if server.login else None
    with CallbackListener(choices.port or last_port or 0) as listener:
        url = sign_ins.start(server, request._replace(port=listener.port))
        if url is None:
            return None, None
        listener.expect(oauth.require_web_url(url, or_loopback=True))
        _offer(app, server, url, choices)
        if choices.timeout and can_ask():
            app.out.note("If the browser ends at a page that fails, paste its address here.")
            threading.Thread(target=_take_pasted, args=(app, listener), daemon=True).start()
        return url, listener.wait(choices.timeout)


def _take_pasted(app: App, listener: CallbackListener) -> None:
    # Not through sys.stdin, whose lock would keep Python from ending while this thread waits.
    with suppress(OSError), open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as typed:
        for line in typed:
            address = line.decode(errors="replace").strip()
            if listener.is_callback(address):
                listener.take(address)
                return
            if address:
                app.out.note("That is not it. The address starts with http://127.0.0.1.")


def _hosted_sign_in(
    app: App, sign_ins: HostedSignIns, server: McpServer, choices: Choices
) -> tuple[McpServer, dict[str, str | None]]:
    if choices.for_loopback:
        raise _not_here(choices.for_loopback)
    provider = sign_ins.oauth_provider(server)
    session = sign_ins.start_auth(provider, scopes=choices.scopes, force_new=choices.force_new)
    oauth.require_alive(session)
    url = None
    if session.status == oauth.PENDING:
        url = oauth.require_web_url(session.verification_url)
        _offer(app, server, url, choices)
        if choices.timeout:
            session = oauth.wait_for_sign_in(sign_ins, session.id, timeout=choices.timeout)
        else:
            again = suggest("mcp-servers connect", server.name)
            app.out.note(f"Not waiting. When you have signed in, run `{again}`.")
    connection = _report(app, server, url, completed=session.status == oauth.COMPLETED)
    return replace(server, oauth_provider_id=provider), connection


def _offer(app: App, server: McpServer, url: str, choices: Choices) -> None:
    # Under --json the result comes too late for someone who has to open the URL.
    say = app.out.note if app.out.as_json else app.out.line
    say(f"Open this URL to sign in to {one_line(server.name)}:\n    {url}")
    if not choices.no_browser:
        _open_browser(app, url)
    if choices.timeout:
        app.out.note(f"Waiting up to {choices.timeout} s for the sign-in...")


def _report(
    app: App, server: McpServer, url: str | None, *, completed: bool
) -> dict[str, str | None]:
    if completed:
        app.out.line(("Connected", "good"), " ", (one_line(server.name), "strong"))
        if login := server.login:
            scopes = " ".join(login.scopes)
            app.out.fields(
                [("account", login.account), ("issuer", login.issuer), ("scopes", scopes)]
            )
    return {"status": "completed" if completed else "pending", "verification_url": url}


def _not_here(option: str) -> UnsupportedError:
    return UnsupportedError(
        f"A sign-in on this workspace takes no {option}.", instead="Run `connect` without it."
    )


def _open_browser(app: App, url: str) -> None:
    try:
        opened = webbrowser.open(url)
    except (webbrowser.Error, OSError):
        opened = False
    if not opened:
        app.out.note("No browser could be opened. Open the URL yourself.")
