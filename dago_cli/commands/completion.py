from __future__ import annotations

import click
from click.shell_completion import get_completion_class

from dago_cli.commands.app import App, Command


@click.command(
    "completion",
    cls=Command,
    examples=[
        'eval "$(dago completion bash)"',
        "dago completion fish > ~/.config/fish/completions/dago.fish",
    ],
)
@click.argument("shell", metavar="SHELL", type=click.Choice(["bash", "zsh", "fish"]))
def command(app: App, shell: str) -> None:
    """Print the script for shell completion.

    SHELL is bash, zsh or fish. It completes commands, options, and the names after -w and --env,
    offline.
    """
    completion = get_completion_class(shell)
    assert completion is not None
    root = click.get_current_context().find_root().command
    script = completion(root, {}, "dago", "_DAGO_COMPLETE").source()
    app.out.data({"shell": shell, "script": script})
    app.out.verbatim(script)
