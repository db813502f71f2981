from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

import click

from dago_cli.commands.app import App, Group
from dago_cli.commands.which_agent import place_options, workspace_at
from dago_cli.core.errors import DagoError, UsageError
from dago_cli.core.files import as_text
from dago_cli.core.hints import suggest
from dago_cli.core.thread_files import whole_path
from dago_cli.core.words import count
from dago_cli.ops.lookup import require_text
from dago_cli.ops.thread_files import read_file
from dago_cli.ui.text import one_line
from dago_cli.workspace.thread_files import ThreadFiles

_thread_argument = click.argument("thread_id", metavar="THREAD")


@click.group(
    "files",
    cls=Group,
    examples=["dago threads files list ID", "dago threads files get ID chart.png -o chart.png"],
)
def command() -> None:
    """List, fetch and add a thread's files.

    A relative path in a thread starts at /workspace.
    """


@command.command("list", examples=["dago threads files list ID"])
@_thread_argument
@click.argument("path", required=False)
@place_options
def list_files(app: App, thread_id: str, path: str | None, **place: Any) -> None:
    """List the files, or those below PATH, with their sizes in bytes."""
    folder = whole_path(path).removesuffix(".").rstrip("/") if path else ""
    listed = _files(app, thread_id, **place).list(thread_id)
    files = [file for file in listed if f"{file.path}/".startswith(f"{folder}/")]
    app.out.table(["path", "bytes"], ([file.path, str(file.size)] for file in files))
    app.out.data({"thread_id": thread_id, "files": [*map(vars, files)]})
    if not files:
        app.out.remark(one_line(f"The thread has no files{f' in {folder}' if folder else ''}."))


@command.command("get", examples=["dago threads files get ID chart.png -o chart.png"])
@_thread_argument
@click.argument("path")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write it to this file.",
)
@place_options
def get_file(app: App, thread_id: str, path: str, output: Path | None, **place: Any) -> None:
    """Write the file at PATH to standard output."""
    require_text(path)
    content = _files(app, thread_id, **place).read(thread_id, path)
    fields = {"thread_id": thread_id, "path": path, "size": len(content)}
    if output:
        try:
            output.write_bytes(content)
        except OSError as error:
            raise DagoError(f"{output} cannot be written: {error.strerror}.") from error
        app.out.line(("Wrote ", "good"), one_line(f"{output}: {count(len(content), 'byte')}."))
        app.out.data(fields | {"output": str(output)})
    elif app.out.as_json:
        app.out.data(fields | {"encoding": "base64", "content": base64.b64encode(content).decode()})
    elif not app.out.is_terminal:
        app.out.raw(content)
    elif (text := as_text(content)) is not None:
        app.out.verbatim(text.replace("\r\n", "\n").removesuffix("\n"))
    else:
        save = suggest("threads files get", thread_id, path, "-o", "FILE", agent=None)
        raise UsageError(f"{path} is not text, so it is not shown.", hint=f"Save it:\n    {save}")


@command.command("put", examples=["dago threads files put ID sales.csv"])
@_thread_argument
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
@place_options
def put_file(app: App, thread_id: str, path: Path, **place: Any) -> None:
    """Copy the file at PATH on this machine into the thread's /workspace."""
    content = read_file(path)
    file = _files(app, thread_id, **place).put(thread_id, path.name, content)
    app.out.line(("Put ", "good"), one_line(f"{file.path}: {count(file.size, 'byte')}."))
    app.out.data({"thread_id": thread_id, **vars(file)})


def _files(app: App, thread_id: str, agent: str | None, **place: Any) -> ThreadFiles:
    """A thread's id is enough, so --agent is not needed."""
    require_text(thread_id)
    return workspace_at(app, **place).thread_files
