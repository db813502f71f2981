from __future__ import annotations

import webbrowser
from importlib.util import find_spec
from pathlib import Path

import click

from dago_cli.commands.app import App, Command, dir_option, env_option
from dago_cli.commands.option_types import whole_number
from dago_cli.commands.signals import terminate_as_interrupt
from dago_cli.config.variables import provider_keys
from dago_cli.core.errors import MissingExtraError
from dago_cli.core.mcp_rules import is_loopback
from dago_cli.project.load.loader import load_project
from dago_cli.studio.launch import GRAPH, dev_server, studio_blueprint


@click.command("dev", cls=Command, examples=["dago dev", "dago dev --port 2025 --no-browser"])
@click.option(
    "--host", default="127.0.0.1", metavar="HOST", help="The address (default: 127.0.0.1)."
)
@click.option(
    "--port",
    type=whole_number(0, 65535),
    default=2024,
    metavar="PORT",
    help="The port (default: 2024). 0 picks a free one.",
)
@click.option("--no-browser", is_flag=True, help="Do not open Studio.")
@dir_option
@env_option
def command(
    app: App, host: str, port: int, no_browser: bool, folder: Path, env: str | None
) -> None:
    """Serve the project to LangSmith Studio while you edit.

    Every run reads the folder anew, and nothing is deployed. It runs until Ctrl-C.
    """
    if not all(map(find_spec, ("langgraph_cli", "langgraph_api", "deepagents"))):
        raise MissingExtraError("dago dev", "dev")
    project = load_project(folder, env=env)
    app.out.problems(project.warnings)
    studio_blueprint(project.spec)  # refuses what cannot run here before anything is started
    provider_keys(project.root, warn=app.out.warn)  # so that they are masked in the server's log
    if not is_loopback(host):
        app.out.warn(
            f"This server has no authentication. Anyone who can reach {host or 'this machine'} "
            "can run the agent with your keys, and approve its tools."
        )
    app.out.note(("Starting langgraph dev...", "dim"))
    with (
        terminate_as_interrupt(),
        dev_server(project, host, port, on_error=app.out.warn) as server,
    ):
        try:
            app.out.data({"url": server.url, "studio_url": server.studio_url, "assistant": GRAPH})
            app.out.fields(
                [("API", server.url), ("Studio", server.studio_url), ("assistant", GRAPH)]
            )
            server.try_agent()
            app.out.note(("Edits apply to the next run. Press Ctrl-C to stop.", "dim"))
            if not no_browser:
                webbrowser.open(server.studio_url)
            server.wait()
        except KeyboardInterrupt:
            app.out.note("\nStopped." if app.out.is_terminal else "Stopped.")
