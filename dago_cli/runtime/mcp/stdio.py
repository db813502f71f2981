"""The process of a stdio server, and the lines that go to and from it.

The SDK's own transport cannot start a sandbox, reads a line of any length, and leaves the server
running when dago is killed.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.mcp import McpServer, hide_server_secrets
from dago_cli.core.secret import hide_api_keys
from dago_cli.core.stdio import StdioCommand, how_to_register
from dago_cli.runtime.mcp import stdio_parent
from dago_cli.runtime.mcp.replies import MAX_REPLY_BYTES, error_for, whole_characters
from dago_cli.runtime.sandbox.bubblewrap import MIB, Limits, Sandbox, require_sandbox

_KEPT_STDERR = 64 * 1024  # more than any secret, so that what is shown holds no half of one
_SHOWN_LINES, _SHOWN_CHARACTERS = 10, 1000
_EXIT_SECONDS = 0.3
# `uvx` and `npx` install a server into /tmp.
_LIMITS = Limits(processes=512, memory=4096 * MIB, file_size=4096 * MIB, tmp_size=1024 * MIB)
_CLOSED = (anyio.ClosedResourceError, anyio.BrokenResourceError, OSError)


class ServerProcess:
    """One start of a server's command."""

    def __init__(self, server: McpServer) -> None:
        self.has_ended = False
        self._server = server
        self._stderr = bytearray()

    @property
    def last_words(self) -> str:
        """The end of its stderr, masked, to follow a sentence. Empty if it wrote none."""
        text = hide_server_secrets(self._stderr.decode(errors="replace"), [self._server])
        lines = hide_api_keys(text).strip()[-_SHOWN_CHARACTERS:].splitlines()[-_SHOWN_LINES:]
        return "".join(["\nIts stderr ends:", *(f"\n  {line}" for line in lines)]) if lines else ""

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        """The streams that the SDK's client takes. However the block ends, so does the process."""
        command = self._server.command
        if command is None or not command.argv:
            raise WorkspaceError("it has no command.", hint=how_to_register(self._server.url))
        received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
        with received, incoming, outgoing, to_send:
            process = await _start(command)
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._read, process, received)
                    tasks.start_soon(_write, process.stdin, to_send)
                    try:
                        yield incoming, outgoing
                    finally:
                        with anyio.CancelScope(shield=True):
                            await _ask_to_end(process)
                        tasks.cancel_scope.cancel()
            finally:
                _signal(process, force=True)
                with anyio.move_on_after(_EXIT_SECONDS, shield=True), suppress(*_CLOSED):
                    await process.aclose()

    async def _read(self, process: Any, received: ObjectSendStream[Any]) -> None:
        async with received, anyio.create_task_group() as tasks:
            tasks.start_soon(self._keep_stderr, process.stderr)
            with suppress(*_CLOSED):
                async for line in _lines(process.stdout):
                    # Many servers also log to stdout.
                    with suppress(ValueError):
                        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                        await received.send(SessionMessage(message))
            self.has_ended = True
            # The session hears of the end only once stderr, which says why, has been read.
            tasks.cancel_scope.deadline = anyio.current_time() + _EXIT_SECONDS

    async def _keep_stderr(self, stderr: ByteReceiveStream) -> None:
        with suppress(*_CLOSED):
            async for chunk in stderr:
                self._stderr += chunk
                del self._stderr[:-_KEPT_STDERR]


async def _lines(stdout: ByteReceiveStream) -> AsyncIterator[bytes]:
    """A reply that is too large becomes an error for its request."""
    pending, dropped = bytearray(), False
    async for chunk in stdout:
        for piece in chunk.splitlines(keepends=True):
            pending += piece
            if len(pending) > MAX_REPLY_BYTES:
                del pending[100:-100]
                dropped = True
            if piece.endswith(b"\n"):
                yield error_for(pending) if dropped else whole_characters(pending)
                pending, dropped = bytearray(), False


async def _write(stdin: ByteSendStream, to_send: ObjectReceiveStream[SessionMessage]) -> None:
    async for sent in to_send:
        line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
        with suppress(*_CLOSED):  # it has ended, which the reader reports
            await stdin.send(f"{line}\n".encode())


async def _start(command: StdioCommand) -> Any:
    variables = {name: secret.value for name, secret in command.variables.items()}
    if command.sandbox is not None:
        await anyio.to_thread.run_sync(require_sandbox)
        # A command that may write above a folder could have put a link to anywhere in its place.
        for folder in (*command.sandbox.read, *command.sandbox.write):
            if os.path.realpath(folder) != folder:
                raise WorkspaceError(f"its folder {folder} has become a link. Register it again.")
        sandbox = Sandbox(
            network=True,
            read_only={folder: Path(folder) for folder in command.sandbox.read},
            writable={folder: Path(folder) for folder in command.sandbox.write},
            variables=variables,
            folder=command.folder,
            limits=_LIMITS,
        )
        with sandbox.launch(command.argv) as launch:
            return await _start_with_parent(launch.argv, {}, "/", launch.fds)
    if not Path(command.folder).is_dir():
        raise WorkspaceError(f"its folder {command.folder} is gone. Register it again.")
    if sys.platform == "win32":
        return await _start_in_job(command, get_default_environment() | variables)
    # A program is found by the one, and `uvx` and `npx` keep their caches under the other.
    basics = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    return await _start_with_parent(command.argv, basics | variables, command.folder, [])


async def _start_with_parent(
    argv: Sequence[str], variables: Mapping[str, str], folder: str, fds: Sequence[int]
) -> Any:
    orders = {"dago": os.getpid(), "argv": argv, "env": variables, "fds": fds}
    return await anyio.open_process(
        [sys.executable, "-I", "-S", stdio_parent.__file__],
        env={stdio_parent.ORDERS: json.dumps(orders, ensure_ascii=False)},
        cwd=folder,
        pass_fds=fds,
        start_new_session=True,
    )


async def _start_in_job(command: StdioCommand, variables: dict[str, str]) -> Any:
    """Windows ends the processes of a job when its last handle closes, also if dago is killed."""
    import subprocess

    from mcp.os.win32.utilities import create_windows_process

    # Left to itself, Windows would look in dago's current folder first.
    program, *arguments = command.argv
    places = variables.get("PATH", "").split(os.pathsep) if Path(program).name == program else [""]
    paths = (
        str(Path(command.folder, place, program + ending))
        for place in places
        for ending in (".exe", ".cmd", ".bat", "")
    )
    if not (found := next(filter(shutil.which, paths), None)):
        raise WorkspaceError(f"{program} is not on the PATH.")
    stderr: Any = subprocess.PIPE
    return await create_windows_process(found, arguments, variables, stderr, command.folder)


async def _ask_to_end(process: Any) -> None:
    """As the specification has it: the end of stdin, and then SIGTERM."""
    with anyio.move_on_after(_EXIT_SECONDS), suppress(*_CLOSED):
        await process.stdin.aclose()
        await process.wait()
    _signal(process, force=False)
    with anyio.move_on_after(stdio_parent.GRACE_SECONDS):
        await process.wait()


def _signal(process: Any, *, force: bool) -> None:
    if sys.platform == "win32":
        from mcp.os.win32.utilities import close_process_job

        close_process_job(process)
    elif process.returncode is None:  # or else the id may be another's by now
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL if force else signal.SIGTERM)
