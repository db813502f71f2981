from __future__ import annotations

import re
import shlex
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dago_cli.commands.app import App, Command, Decorator
from dago_cli.commands.option_types import duration, whole_number
from dago_cli.commands.signals import terminate_as_interrupt
from dago_cli.config.variables import Variables
from dago_cli.core.errors import MissingExtraError, UsageError
from dago_cli.core.secret import revealing

if TYPE_CHECKING:
    from dago_cli.server.serve import ServeOptions, Server

DEFAULT_PORT = 8443

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_HOST = re.compile(r"(\*\.)?[\w.-]+|\[?[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*\]?")

database_option: Decorator = click.option(
    "--database",
    metavar="URL",
    envvar="DAGO_DATABASE_URL",
    help="A postgresql:// URL (default: DAGO_DATABASE_URL, else the local workspace).",
)


def refuse_ignored_database(url: str | None) -> None:
    """Raise if the local workspace would be used in place of one that a .env names."""
    if not url:
        variables = Variables(Path.cwd(), warn=lambda message: None)
        for name in ("DAGO_DATABASE_URL", "DAGO_DATA_DIR"):
            variables.refuse_ignored([name], None)


@click.command(
    "serve",
    cls=Command,
    examples=[
        "dago serve",
        "dago serve --port 0 > serve.env &",
        "dago serve --database postgresql://db/dago --host 0.0.0.0 --behind-proxy",
    ],
)
@click.option(
    "--port",
    type=whole_number(0, 65535),
    default=DEFAULT_PORT,
    metavar="PORT",
    help=f"The port (default: {DEFAULT_PORT}). 0 picks a free one.",
)
@click.option(
    "--host", default="127.0.0.1", metavar="HOST", help="Where to listen (default: 127.0.0.1)."
)
@database_option
@click.option("--tls-cert", type=_FILE, metavar="FILE", help="The certificate chain, as PEM.")
@click.option("--tls-key", type=_FILE, metavar="FILE", help="The certificate's key, as PEM.")
@click.option("--behind-proxy", is_flag=True, help="Speak plain HTTP, to a proxy that does TLS.")
@click.option(
    "--mcp-allow",
    multiple=True,
    metavar="HOST",
    help="Connect only to MCP servers and webhooks on this host, or *.domain. Repeatable.",
)
@click.option(
    "--concurrency",
    type=whole_number(1, 10_000),
    default=200,
    metavar="N",
    help="Run at most this many at once on each replica; others wait (default: 200).",
)
@click.option(
    "--dead-after",
    type=whole_number(5, 86_400),
    default=30,
    metavar="SECONDS",
    help="Take over the runs of a replica that is silent this long (default: 30).",
)
@click.option(
    "--max-steps",
    type=whole_number(1, 10**9),
    metavar="N",
    help="End any run after N model calls. A run that asks for no limit otherwise has 500.",
)
@click.option(
    "--retain",
    type=duration,
    metavar="AGE",
    help="Delete threads, runs and audit entries older than this, such as 90d (default: keep all).",
)
def command(app: App, **chosen: Any) -> None:
    """Serve dago's own workspace, by default over HTTPS to this machine only.

    Once it listens, it prints the variables that a client needs, API key included.
    It logs JSON lines on stderr, and runs until Ctrl-C.
    """
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client", "dbos"))):
        raise MissingExtraError("dago serve", "local")
    if not all(map(_HOST.fullmatch, chosen["mcp_allow"])):
        raise UsageError("--mcp-allow takes one host, without a scheme, a port or a path.")
    if chosen["retain"] == timedelta(0):
        raise UsageError("--retain must be above 0.", hint="Leave it out to keep everything.")
    refuse_ignored_database(chosen["database"])

    from dago_cli.server.serve import ServeOptions, serving
    from dago_cli.server.telemetry import StderrLines, Telemetry

    options, log = ServeOptions(**chosen), StderrLines()
    try:
        with terminate_as_interrupt(), serving(options, Telemetry(log.write)) as server:
            try:
                _announce(app, options, server)
                server.listener.wait()
            except KeyboardInterrupt:
                pass
    finally:
        has_reader = log.close()
    if has_reader:
        app.out.note("\nStopped." if app.out.is_terminal else "Stopped.")


def _announce(app: App, options: ServeOptions, server: Server) -> None:
    endpoint, what = server.listener.endpoint, options.database and server.database
    app.out.note(("Serving ", "good"), f"{what or 'the local workspace'} at {endpoint}")
    app.out.note(("Press Ctrl-C to stop.", "dim"))
    if not (server.key_file or server.has_keys):
        app.out.note("It has no key yet. Make one with `dago admin key add NAME --role deploy`.")
    elif server.key_file and not server.variables:
        app.out.note(f"An admin key is in {server.key_file}.")
    if problem := server.no_sandbox:
        app.out.warn(f"{problem.message} Agents that need one will not run. {problem.hint}")
    variables = server.variables
    if variables and app.out.is_terminal:
        app.out.remark("To use it from another shell:")
    # The shell may still hold the key from the last start, and such keys are masked.
    with revealing(variables.get("DAGO_API_KEY")):
        app.out.data({"endpoint": endpoint, "database": server.database, "variables": variables})
        if variables:
            # One write, so that a script that waits for the output never reads a part of it.
            exports = (f"export {name}={shlex.quote(value)}" for name, value in variables.items())
            app.out.verbatim("\n".join(exports))
