"""The sandbox as deepagents sees it: a backend for the file tools, and the tool `execute`."""

from __future__ import annotations

import asyncio
import shlex
from collections.abc import Awaitable, Callable
from typing import Any

from deepagents.backends.protocol import (
    DeleteResult,
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
    GlobResult,
    GrepResult,
)
from deepagents.backends.sandbox import BaseSandbox
from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import ToolCall, ToolMessage
from langgraph.types import Command

from dago_cli.core.errors import DagoError
from dago_cli.runtime.blueprint import EXECUTE, FILE_TOOLS
from dago_cli.runtime.hooks import McpCall, ToolResult
from dago_cli.runtime.run_context import call_key, this_run
from dago_cli.runtime.sandbox.process import Finished
from dago_cli.runtime.sandbox.shell import DEFAULT_SECONDS, MAX_SECONDS, Shell
from dago_cli.runtime.tools import tool_message

_ERRORS = {
    "No such file": "file_not_found",
    "Is a directory": "is_directory",
    "Permission denied": "permission_denied",
}


class SandboxFiles(BaseSandbox):
    """The file tools' way into the sandbox. Runs share a graph, so `shell` finds the run's own.

    Files move through the sandbox, where a link cannot lead to the host's.
    """

    def __init__(self, shell: Callable[[], Shell]) -> None:
        self._shell = shell

    @property
    def id(self) -> str:
        return "bubblewrap"

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        done = await self._shell().file_tool(command, timeout or DEFAULT_SECONDS)
        return ExecuteResponse(done.output.decode(errors="replace"), done.exit_code, done.cut)

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        results = []
        for path, content in files:
            done = await self._at(path, 'mkdir -p -- "${p%/*}/" && cat > "$p"', content)
            results.append(FileUploadResponse(path, _error(done)))
        return results

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        results = []
        for path in paths:
            done = await self._at(path, 'cat -- "$p"')
            error = _error(done)
            results.append(FileDownloadResponse(path, None if error else done.output, error))
        return results

    async def adelete(self, file_path: str) -> DeleteResult:
        done = await self._at(file_path, 'ls -d -- "$p" > /dev/null && rm -rf -- "$p"')
        if error := _error(done):
            why = "not found" if error == "file_not_found" else f"was not deleted: {error}"
            return DeleteResult(error=f"Error: '{file_path}' {why}")
        return DeleteResult(path=file_path)

    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        return await super().aglob(pattern, path if pattern.startswith("/") else _searched(path))

    async def agrep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> GrepResult:
        return await super().agrep(pattern, _searched(path), glob, max_count=max_count)

    # The harness uses only the methods above. The protocol asks for these too.

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return asyncio.run(self.aexecute(command, timeout=timeout))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return asyncio.run(self.aupload_files(files))

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return asyncio.run(self.adownload_files(paths))

    async def _at(self, path: str, script: str, stdin: bytes = b"") -> Finished:
        if not path.startswith("/") or "\0" in path:
            return Finished(b"invalid_path", 1)
        return await self._shell().file_tool(f"p={shlex.quote(path)}; {script}", stdin=stdin)


class Commands(AgentMiddleware):
    """Makes the calls that use the sandbox one by one, in the order that the model gave them.

    Models write a script and run it in the same step.
    """

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]],
    ) -> ToolMessage | Command[Any]:
        call = request.tool_call
        if call["name"] not in (EXECUTE.alias, *FILE_TOOLS):
            return await handler(request)
        async with this_run().sandbox_turn:
            return await (_answer(call) if call["name"] == EXECUTE.alias else handler(request))


def this_shell() -> Shell:
    if (shell := this_run().shell) is None:
        raise DagoError("The agent needs its sandbox for this check, and this machine has none.")
    return shell


async def _answer(call: ToolCall) -> ToolMessage:
    """A command goes through `around_call`, as a call to an MCP tool does."""
    made = McpCall(call_key(call["id"]), EXECUTE, call["args"], repeatable=False)
    result = await this_run().hooks.around_call(made, lambda: _execute(call["args"]))
    return tool_message(result, EXECUTE, call["id"])


async def _execute(arguments: dict[str, Any]) -> ToolResult:
    command, seconds = arguments.get("command"), arguments.get("timeout") or DEFAULT_SECONDS
    if not isinstance(command, str) or not command.strip():
        return ToolResult("Error: `command` must be a shell command, as text.", failed=True)
    if not isinstance(seconds, int | float) or not 0 < seconds <= MAX_SECONDS:
        return ToolResult(f"Error: `timeout` must be 1 to {MAX_SECONDS} seconds.", failed=True)
    done = await this_shell().command(command, seconds)
    ending = f"Killed after {seconds} s." if done.timed_out else f"Exit code {done.exit_code}."
    output = done.output.decode(errors="replace").replace("\0", "\ufffd").rstrip("\n")
    return ToolResult(f"{output}\n[{ending}]".lstrip("\n"), failed=done.exit_code != 0)


def _searched(path: str | None) -> str:
    """A search of everything is meant for the thread's files, and would drown in /usr."""
    return path if path and path != "/" else "/workspace"


def _error(done: Finished) -> str | None:
    if not done.exit_code:
        return "The file is too large." if done.cut else None
    said = done.output.decode(errors="replace").strip()[-300:] or f"exit code {done.exit_code}"
    return next((code for words, code in _ERRORS.items() if words in said), said)
