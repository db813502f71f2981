"""An agent's file history, which the hub keeps under the agent's id."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dago_cli.core.deploys import Commit
from dago_cli.core.documents import dig
from dago_cli.core.errors import (
    ConflictError,
    NoHistoryError,
    OutcomeUnknownError,
    WorkspaceError,
)
from dago_cli.core.files import FileChanges
from dago_cli.core.hints import suggest
from dago_cli.core.urls import segment
from dago_cli.http.replies import NoRouteError
from dago_cli.manifest.trees import Snapshot
from dago_cli.providers.langsmith.session import Session
from dago_cli.providers.langsmith.wire import (
    WireError,
    file_entries,
    read_commit,
    read_directory,
    read_items,
)

PAGE_SIZE = 100


class Hub:
    def __init__(self, session: Session) -> None:
        self._session = session

    def snapshot(self, agent_id: str, commit: str | None) -> Snapshot:
        return read_directory(self._read(self._directory(agent_id), {"commit": commit}))

    def commits(self, agent_id: str, *, limit: int) -> list[Commit]:
        root = self._session.route.root
        # Unlike the other routes, this one is below /v1 only on a self-hosted server.
        url = f"{root}{'/v1' if root.endswith('/api') else ''}/commits/-/{segment(agent_id)}"
        found: dict[str, Commit] = {}
        offset = 0
        while len(found) < limit:
            size = min(PAGE_SIZE, limit - len(found))
            page = self._read(url, {"limit": size, "offset": offset})
            items, known = read_items(page, "commits"), len(found)
            # A commit made between two pages shifts the second, which then repeats one.
            found |= {commit.hash: commit for commit in map(read_commit, items)}
            offset += len(items)
            total = page.get("total")
            ended = offset >= total if isinstance(total, int) else len(items) < size
            if ended or len(found) == known:
                break
        return list(found.values())[:limit]

    def commit(self, agent_id: str, files: FileChanges, *, parent: str | None) -> str:
        body = {"files": file_entries(files), **({"parent_commit": parent} if parent else {})}
        url = self._directory(agent_id) + "/commits"
        try:
            reply = self._session.http.request("POST", url, body=body)
        except WorkspaceError as error:
            if error.status not in (409, 412):
                raise
            raise ConflictError(
                "The agent's files changed after they were read, so nothing was written.",
                hint=f"`{suggest('plan')}` shows what changed.",
                status=error.status,
            ) from error
        try:
            return read_commit(dig(reply, "commit") or reply).hash
        except WireError as error:
            raise OutcomeUnknownError(
                "The workspace accepted the files, but its reply names no commit.",
                hint=f"`{suggest('plan')}` shows what the agent holds now.",
            ) from error

    def _directory(self, agent_id: str) -> str:
        return f"{self._session.route.root}/v1/platform/hub/repos/-/{segment(agent_id)}/directories"

    def _read(self, url: str, params: Mapping[str, Any]) -> Any:
        try:
            return self._session.http.request("GET", url, params=params)
        except WorkspaceError as error:
            if error.status not in (403, 404) and not isinstance(error, NoRouteError):
                raise
            raise NoHistoryError(
                f"The hub does not answer with the agent's file history. {error.message}",
                hint="History is kept in the workspace's hub, which has permissions of its own.",
                status=error.status,
            ) from error
