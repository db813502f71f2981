"""What the file tools see when the agent has a sandbox."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from deepagents.backends.protocol import SandboxBackendProtocol
from deepagents.middleware.filesystem import FilesystemState
from langchain.agents.middleware import AgentMiddleware

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.thread_files import HARNESS_FOLDERS, HARNESS_ROOT, WORKSPACE, content_of
from dago_cli.runtime.file_store import FileStore
from dago_cli.runtime.folders import Folders
from dago_cli.runtime.run_context import this_run
from dago_cli.runtime.sandbox.backend import SandboxFiles, this_shell


def sandbox_folders(*, no_shell: bool) -> Folders:
    """All but the memories are in the sandbox, so the file tools and commands see the same."""
    inside = ("/skills/", "/subagents/", WORKSPACE)
    default = _NoShell(only=inside) if no_shell else SandboxFiles(this_shell)
    folders = Folders(default, only=("/memories/",))
    folders.artifacts_root = HARNESS_ROOT
    return folders


class _NoShell(Folders, SandboxBackendProtocol):
    """Files that need no process. Its type is what makes the harness offer `execute`."""


class EarlierFiles(AgentMiddleware[Any]):
    """Moves into /workspace what the agent wrote in this thread before it had a sandbox."""

    # Without their channel in the graph, the next snapshot of the thread would drop the files.
    state_schema = FilesystemState

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        if not (held := state.get("files")):
            return None
        store = this_run().hooks.files
        return {"files": dict.fromkeys(await store.call(lambda: _move(held, store)))}


def _move(held: Mapping[str, Any], store: FileStore) -> list[str]:
    """The paths that the store now stands for. A file with no place there stays where it is."""
    moved = []
    for path in sorted(held, key=lambda path: not path.startswith(WORKSPACE)):
        place = HARNESS_ROOT + path if path.startswith(HARNESS_FOLDERS) else path
        name = place.removeprefix(WORKSPACE).removeprefix("/")
        if name not in store.entries():
            with suppress(WorkspaceError):
                store.put(name, content_of(held[path]))
                moved.append(path)
        elif path.startswith(WORKSPACE):  # the stored file is a later version of this one
            moved.append(path)
    return moved
