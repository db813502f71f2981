"""The `Memory` protocol on LangSmith, where it is every file that a project does not supply."""

from __future__ import annotations

from collections.abc import Sequence

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.files import is_managed
from dago_cli.core.memory import MemoryFile, no_such_file
from dago_cli.core.owners import OPERATORS, Owner, no_owners
from dago_cli.manifest.format import RECORDS
from dago_cli.manifest.trees import RemoteAgent, Trees


class TreeMemory:
    def __init__(self, trees: Trees) -> None:
        self._trees = trees

    def list(self, agent_id: str, owner: Owner = OPERATORS) -> Sequence[MemoryFile]:
        files = _memories(self._agent(agent_id, owner))
        return [MemoryFile(path, len(files[path])) for path in sorted(files)]

    def read(self, agent_id: str, path: str, owner: Owner = OPERATORS) -> bytes:
        return _require(self._agent(agent_id, owner), path)

    def delete(self, agent_id: str, path: str, owner: Owner = OPERATORS) -> None:
        trees = self._trees
        _require(agent := self._agent(agent_id, owner), path)
        if trees.guards_files:
            trees.commit(agent_id, {path[1:]: None}, parent=trees.snapshot(agent_id).commit)
        elif path in _memories(trees.update(agent, {}, {path[1:]: None})):
            raise WorkspaceError(f"The workspace accepted the change, but {path} is still there.")

    def _agent(self, agent_id: str, owner: Owner) -> RemoteAgent:
        if owner != OPERATORS:
            raise no_owners()
        return self._trees.get(agent_id)


def _memories(agent: RemoteAgent) -> dict[str, bytes]:
    files = agent.tree.files
    return {f"/{path}": files[path] for path in files if not (is_managed(path) or path in RECORDS)}


def _require(agent: RemoteAgent, path: str) -> bytes:
    if (content := _memories(agent).get(path)) is None:
        raise no_such_file(path)
    return content
