from __future__ import annotations

import click

from dago_cli.commands.app import App, Command
from dago_cli.commands.signals import terminate_as_interrupt
from dago_cli.core.errors import MissingExtraError

DEFAULT_PORT = 8443


@click.command(
    "serve",
    cls=Command,
    examples=["dago serve", "dago serve --port 0 --api fleet > serve.env &"],
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    metavar="PORT",
    help=f"The port on 127.0.0.1 (default: {DEFAULT_PORT}). 0 picks a free one.",
)
@click.option(
    "--api",
    type=click.Choice(["fleet", "deepagents"]),
    help="Serve only this API (default: both).",
)
def command(app: App, port: int, api: str | None) -> None:
    """Serve the local workspace over HTTPS, to this machine only.

    Once it listens, it prints the variables that a client needs, API key included.
    It runs until Ctrl-C.
    """
    import shlex
    from importlib.util import find_spec

    if find_spec("uvicorn") is None:
        raise MissingExtraError("dago serve", "local")

    from dago_cli.server.calls import APIS
    from dago_cli.server.serve import serving

    apis = [api] if api else list(APIS)
    with terminate_as_interrupt(), serving(port=port, apis=apis, strict=api is not None) as server:
        endpoint = server.listener.endpoint
        try:
            app.out.note(("Serving ", "good"), f"the local workspace at {endpoint}")
            app.out.note((f"API: {', '.join(apis)}. Press Ctrl-C to stop.", "dim"))
            if app.out.is_terminal and not app.out.as_json:
                app.out.note("To use it from another shell:")
            app.out.data(
                {
                    "endpoint": endpoint,
                    "apis": apis,
                    "database": server.database,
                    "variables": server.variables,
                }
            )
            # One write, so that a script that waits for the output never reads a part of it.
            exports = (f"export {name}={shlex.quote(v)}" for name, v in server.variables.items())
            app.out.line("\n".join(exports))
            server.listener.wait()
        except KeyboardInterrupt:
            app.out.note("\nStopped." if app.out.is_terminal else "Stopped.")
