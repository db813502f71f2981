"""What the file tools see when the agent has a sandbox."""

from __future__ import annotations

from deepagents.backends.protocol import SandboxBackendProtocol

from dago_cli.core.thread_files import WORKSPACE
from dago_cli.runtime.folders import Folders
from dago_cli.runtime.sandbox.backend import SandboxFiles, this_shell


def sandbox_folders(*, no_shell: bool) -> Folders:
    """All but the memories are in the sandbox, so the file tools and commands see the same."""
    inside = ("/skills/", "/subagents/", WORKSPACE)
    default = _NoShell(only=inside) if no_shell else SandboxFiles(this_shell)
    folders = Folders(default, only=("/memories/",))
    folders.artifacts_root = f"{WORKSPACE}.dago"  # for long results, and what a summary replaces
    return folders


class _NoShell(Folders, SandboxBackendProtocol):
    """Files that need no process. Its type is what makes the harness offer `execute`."""
