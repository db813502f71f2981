"""Finding the memory file that a person named."""

from __future__ import annotations

from dago_cli.core.memory import FOLDER, no_such_file
from dago_cli.workspace.operations import Memory


def find_memory(memory: Memory, agent_id: str, text: str) -> str:
    """The file's whole path. The text may lack the first slash, or all of /memories/."""
    paths = {file.path for file in memory.list(agent_id)}
    for path in (text, f"/{text}", FOLDER + text.removeprefix("/")):
        if path in paths:
            return path
    raise no_such_file(text)
