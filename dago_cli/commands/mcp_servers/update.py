from __future__ import annotations

from dataclasses import replace

import click

from dago_cli.commands.app import App, Command, workspace_options, yes_option
from dago_cli.commands.mcp_servers import options
from dago_cli.core.errors import UsageError
from dago_cli.core.mcp_rules import name_fault
from dago_cli.mcp_servers.changes import Edit, question_about, require_free_name, require_free_url
from dago_cli.mcp_servers.lookup import find_server
from dago_cli.mcp_servers.usage import ServerUsage, read_usage
from dago_cli.ui.prompts import confirm
from dago_cli.ui.text import one_line


@click.command(
    "update",
    cls=Command,
    context_settings=options.KEEP_STRAY_ARGUMENTS,
    examples=[
        "dago mcp-servers update crm --header-env X-Api-Key=NEW_CRM_KEY",
        "dago mcp-servers update notes --url https://new-notes.example/mcp",
    ],
)
@options.server_argument
@click.option("--name", metavar="NAME", help="The new name.")
@click.option("--url", metavar="URL", help="The new URL.")
@options.header_option
@options.header_env_option
@click.option("--clear-headers", is_flag=True, help="Remove all stored headers.")
@click.option("--auth-type", type=options.AUTH_TYPES, help="How the server authenticates.")
@click.option("--forward-user/--no-forward-user", default=None, help=options.FORWARD_HELP)
@yes_option
@options.force_option
@workspace_options
def command(
    app: App,
    server_name: str,
    name: str | None,
    url: str | None,
    typed: tuple[str, ...],
    from_env: tuple[str, ...],
    clear_headers: bool,
    auth_type: str | None,
    forward_user: bool | None,
    yes: bool,
    force: bool,
    env: str | None,
    workspace: str | None,
) -> None:
    """Change a server's name, URL, headers or auth type.

    The headers that you give replace all the stored ones, and are then tried. It asks before
    it removes a stored header, or lets one follow the server to another origin.
    """
    headers = options.read_headers(app, typed, from_env, auth_type=auth_type)
    if headers and clear_headers:
        raise UsageError("--clear-headers cannot go with --header or --header-env.")
    if name is not None and (fault := name_fault(name)):
        raise UsageError(f"The name {fault}.")
    if (name, url, forward_user) == (None, None, None) and not (
        headers or clear_headers or auth_type
    ):
        raise UsageError(
            "Nothing to change.",
            hint="Give --name, --url, --header, --header-env, --clear-headers, --auth-type or"
            " --forward-user.",
        )
    url = None if url is None else options.read_url(url)

    opened = app.workspace_in(env, workspace)
    servers = opened.registry.list()
    server = find_server(servers, server_name)
    if headers and (auth_type or server.auth_type) == "oauth":
        raise UsageError(
            f"{server.name} uses OAuth, so it takes no headers.",
            hint="Add --auth-type headers to switch it over.",
        )
    edit = Edit(
        server, url, headers if headers or clear_headers else None, auth_type, name, forward_user
    )
    require_free_name(servers, edit)
    require_free_url(servers, edit)
    usage = ServerUsage()
    if edit.breaks_references:
        usage = read_usage(opened).after_moving([edit.moved])
    options.protect_agents(app, usage, [server], force=force)
    if question := question_about(edit.risks):
        confirm(question, yes=yes)

    changes = edit.differences
    updated = edit.apply(opened.registry) if changes else server
    # The workspace may hide the headers, which are needed to mask what the server says of them.
    given = [replace(updated, headers=headers)] if changes and headers else []
    errors = options.try_headers(app, opened, given)
    app.out.data(
        {
            "changed": bool(changes),
            "server": updated.as_json(),
            "changes": changes,
            "used_by": usage.as_json(server),
            "header_errors": errors,
        }
    )
    verb = "Updated" if changes else "Nothing to change in"
    app.out.line((verb, "good"), " ", (one_line(updated.name), "strong"))
    for change in changes:
        app.out.line(f"  {one_line(change)}")
