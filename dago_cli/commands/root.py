"""The root command, and the one place where an error becomes output and an exit code."""

from __future__ import annotations

import io
import os
import sys
from importlib import import_module

import click
from click.shell_completion import CompletionItem

from dago_cli.commands.app import App
from dago_cli.commands.index import COMMANDS, GROUPS, overview
from dago_cli.core.errors import DagoError, UsageError
from dago_cli.core.urls import hide_url_secrets
from dago_cli.ui import exits, streams
from dago_cli.ui.output import Output, error_fields
from dago_cli.version import __version__

# Each with the number of values that it takes.
_COMMON_OPTIONS = {"--json": 0, "--debug": 0, "-w": 1, "--workspace": 1, "--dir": 1, "--env": 1}


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            from difflib import get_close_matches

            guess = "".join(
                f" Did you mean '{c}'?" for c in get_close_matches(cmd_name, COMMANDS, 1)
            )
            ctx.fail(f"There is no command '{cmd_name}'.{guess}")
        module = "import_" if cmd_name == "import" else cmd_name.replace("-", "_")
        command: click.Command = import_module(f"dago_cli.commands.{module}").command
        return command

    def get_help(self, ctx: click.Context) -> str:
        return overview()

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        return [
            CompletionItem(name, help=summary)
            for name, summary in COMMANDS.items()
            if name.startswith(incomplete)
        ]


@click.group("dago", cls=_Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="dago %(version)s")
def root() -> None:
    pass


def dispatch(args: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Any locale can print any name, and a Windows pipe is not held to its code page.
            encoding = "utf-8" if sys.platform == "win32" else None
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    # Read before parsing, so that a usage error honours them too.
    options = args[: args.index("--")] if "--" in args else args
    app = App(Output(as_json="--json" in options), sys.stdin, debug="--debug" in options)
    code = run(app, args)
    return streams.finish(code, app.out.failure)


def run(app: App, args: list[str]) -> int:
    try:
        # Arguments are prompts and names more often than paths, so Windows must not glob them.
        args = _options_last(args)
        code = root.main(args, "dago", standalone_mode=False, obj=app, windows_expand_args=False)
        return int(code or exits.DONE)
    except click.exceptions.NoArgsIsHelpError as help_:
        click.echo(help_.format_message())
        return exits.DONE
    except (click.Abort, KeyboardInterrupt):
        _report(app, DagoError("Interrupted.", code="interrupted"))
        return exits.INTERRUPTED
    except Exception as cause:
        # Click prints help and the version itself.
        if isinstance(cause, OSError) and (failure := streams.flush()):
            app.out.failure = failure
            return exits.FAILED
        error = _translated(cause)
        _report(app, error)
        return exits.exit_code(error)


def _options_last(args: list[str]) -> list[str]:
    """Move common options that stand before the command's words to where click expects them."""
    words: list[str] = []
    moved: list[str] = []
    rest = list(args)
    while rest and (not words or " ".join(words) in GROUPS):
        flag, equals, _ = rest[0].partition("=")
        if flag in _COMMON_OPTIONS:
            taken = 1 if equals else 1 + _COMMON_OPTIONS[flag]
            moved, rest = moved + rest[:taken], rest[taken:]
        elif flag.startswith("-"):
            break
        else:
            words.append(rest.pop(0))
    return [*words, *moved, *rest]


def _translated(cause: Exception) -> DagoError:
    if isinstance(cause, DagoError):
        return cause
    if isinstance(cause, click.UsageError):
        path = cause.ctx.command_path if cause.ctx else "dago"
        message = cause.format_message().replace("\n\t", " ")  # click gives each choice a line
        return UsageError(hide_url_secrets(message), hint=f"See `{path} --help`.")
    if isinstance(cause, OSError):
        place = f"{os.fsdecode(cause.filename)}: " if isinstance(cause.filename, str) else ""
        return DagoError(f"{place}{cause.strerror or cause}", code="system")
    return DagoError(
        hide_url_secrets(f"dago hit a fault of its own: {type(cause).__name__}: {cause}"),
        hint="Run it again with --debug, and report what that prints.",
        code="internal",
    )


def _report(app: App, error: DagoError) -> None:
    if app.debug:
        import traceback

        # Frames only: the text of a cause may quote a header or a server's reply.
        cause = sys.exception()
        while cause is not None:
            frames = "".join(traceback.format_tb(cause.__traceback__))
            app.out.note(f"Traceback of {type(cause).__name__}:\n{frames}")
            cause = cause.__cause__
    app.out.error(error)
    app.out.data(error_fields(error))
