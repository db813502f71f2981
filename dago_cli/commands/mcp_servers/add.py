from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

from dago_cli.commands.app import App, workspace_options, yes_option
from dago_cli.commands.mcp_servers import options
from dago_cli.commands.mcp_servers.connect import Choices, sign_in, sign_in_options
from dago_cli.commands.mcp_servers.show import show_server
from dago_cli.commands.mcp_servers.stdio import (
    TakesCommand,
    add_command,
    env_var_option,
    read_command,
)
from dago_cli.commands.mcp_servers.tools import show_tools, tools_json
from dago_cli.core.errors import DagoError, UsageError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import McpServer
from dago_cli.core.mcp_rules import name_fault
from dago_cli.core.oauth import SIGN_IN_NEEDED
from dago_cli.core.stdio import StdioCommand, is_stdio, no_commands, only_operator, stdio_url
from dago_cli.mcp_servers.changes import add_server
from dago_cli.workspace.base import Workspace
from dago_cli.workspace.registry import CommandRegistry, Registry


@click.command(
    "add",
    cls=TakesCommand,
    context_settings=options.KEEP_STRAY_ARGUMENTS,
    examples=[
        "dago mcp-servers add --name notes https://notes.example/mcp",
        "dago mcp-servers add --header-env X-Api-Key=CRM_KEY https://crm.example",
        "dago mcp-servers add --auth-type oauth --connect https://mail.example",
        "dago mcp-servers add --name git -w local -- uvx mcp-server-git",
    ],
)
@click.argument("url", required=False)
@click.option("--url", "url_option", metavar="URL", help="Another way to give the URL.")
@click.option("--name", metavar="NAME", help="The server's name (default: its host).")
@options.header_option
@options.header_env_option
@click.option(
    "--auth-type",
    type=options.AUTH_TYPES,
    default="headers",
    help="How the server authenticates (default: headers).",
)
@click.option("--forward-user", is_flag=True, help=options.FORWARD_HELP)
@click.option("--connect", is_flag=True, help="Sign in to the OAuth server straight away.")
@sign_in_options
@click.option("--no-tools", is_flag=True, help="Do not list the server's tools.")
@env_var_option
@yes_option
@workspace_options
def command(
    app: App,
    url: str | None,
    url_option: str | None,
    name: str | None,
    typed: tuple[str, ...],
    from_env: tuple[str, ...],
    auth_type: str,
    forward_user: bool,
    connect: bool,
    no_tools: bool,
    variables: tuple[str, ...],
    yes: bool,
    argv: tuple[str, ...] | None,
    env: str | None,
    workspace: str | None,
    **sign_in_choices: Any,
) -> None:
    """Register a server, and list its tools.

    Give its URL, or after `--` the command of a stdio server. Adding the same server again
    changes nothing, and another command replaces the stored one if you agree.
    """
    headers = options.read_headers(app, typed, from_env, auth_type=auth_type)
    choices = Choices(**sign_in_choices)
    if argv is not None:
        for_http = (url, url_option, headers, forward_user, connect, auth_type == "oauth")
        if any((*for_http, choices.scopes, choices.for_loopback)):
            raise UsageError("A command takes no URL, headers, sign-in or --forward-user.")
        if name is None:
            raise UsageError("A command needs --name, which projects write as stdio://NAME.")
        started = read_command(app, argv, variables)
        _add_stdio(app, app.workspace_in(env, workspace), name, started, yes, no_tools)
        return
    if variables or is_stdio(url or url_option or ""):
        raise UsageError("A stdio server needs --name, and its command after `--`.")
    if (url is None) == (url_option is None):
        raise UsageError("Give the server's URL once, as an argument or with --url.")
    url = options.read_url(url or url_option or "")
    if name is not None and (fault := name_fault(name)):
        raise UsageError(f"The name {fault}.")
    if connect and auth_type != "oauth":
        raise UsageError("--connect needs --auth-type oauth.")
    if choices.for_loopback and not connect:
        raise UsageError(f"{choices.for_loopback} needs --connect.")
    request = choices.request(app)
    if choices.scopes and not connect:
        app.out.warn("Scopes are not stored, so --scope has no effect without --connect.")

    opened = app.workspace_in(env, workspace)
    registry = opened.registry
    server, created = add_server(
        registry,
        name=name,
        url=url,
        headers=headers,
        auth_type=auth_type,
        forward_user=forward_user,
    )
    show_server(app, "Added" if created else "Already registered:", server)
    if headers and server.headers is None:
        if not created:
            app.out.warn("The workspace hides the stored headers, so they were not compared.")
        server = replace(server, headers=headers if created else None)
    result: dict[str, Any] = {"changed": created, "server": server.as_json()}

    ready, connection = auth_type != "oauth", None
    if connect:
        try:
            server, connection = sign_in(app, registry, server, choices, request)
        except DagoError as error:
            error.details |= result
            raise
        result["server"] = server.as_json()
        ready = connection["status"] == "completed"
    elif not ready:
        app.out.note(f"Sign in with:\n    {suggest('mcp-servers connect', server.name)}")
    lists = ready and not no_tools and opened.agents.capabilities.lists_tools
    tools = _list_tools(app, registry, server) if lists else None
    app.out.data(result | {"connection": connection, "tools": tools})


def _add_stdio(
    app: App, opened: Workspace, name: str, started: StdioCommand, yes: bool, no_tools: bool
) -> None:
    if not opened.agents.capabilities.starts_commands:
        raise no_commands(stdio_url(name))
    if not isinstance(registry := opened.registry, CommandRegistry):
        raise only_operator(name)
    server, change = add_command(registry, name, started, yes=yes)
    show_server(app, change or "Already registered:", server)
    tools = None if no_tools else _list_tools(app, registry, server)
    result = {"changed": bool(change), "server": server.as_json()}
    app.out.data(result | {"connection": None, "tools": tools})


def _list_tools(app: App, registry: Registry, server: McpServer) -> list[dict[str, Any]] | None:
    command_line = f"    {suggest('mcp-servers tools', server.name)}"
    try:
        tools = registry.tools(server)
    except DagoError as error:
        app.out.warn(f"It is registered, but its tools could not be listed. {error.message}")
        again = "" if error.code == SIGN_IN_NEEDED else f"To try again:\n{command_line}"
        app.out.note(f"{error.hint or ''}\n{again}".strip())
        return None
    app.out.line()
    show_tools(app, tools)
    if tools:
        app.out.note(f"\nTo add them to a project, run this in its folder:\n{command_line} --write")
    return tools_json(tools)
