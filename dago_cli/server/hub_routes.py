"""The hub's routes: an agent's file history. They are the same for both APIs."""

from __future__ import annotations

import uuid
from typing import Any

from dago_cli.core.agent import Commit
from dago_cli.providers.local.agents import file_map
from dago_cli.server.agent_files import ENTRY_SHAPE, read_entries
from dago_cli.server.routing import Request, Response, Route, invalid
from dago_cli.server.shapes import MapOf, checked

MAX_COMMITS = 100

_COMMIT_SHAPE = {"files": MapOf(ENTRY_SHAPE, nullable=True), "parent_commit": str}


def get_directory(request: Request) -> Response:
    commit = request.query.get("commit") or "latest"
    _, tree = request.workspace.store.read(
        request.params["agent_id"], None if commit == "latest" else commit
    )
    return Response(
        {"commit_id": _commit_id(tree.commit), "commit_hash": tree.commit, "files": file_map(tree)}
    )


def create_commit(request: Request) -> Response:
    body = checked(request.body, _COMMIT_SHAPE)
    if "files" not in body:
        raise invalid("files is required.")
    commit = request.workspace.store.commit(
        request.params["agent_id"],
        read_entries(body["files"]),
        parent=body.get("parent_commit") or None,
    )
    return Response({"commit": _view(commit)})


def list_commits(request: Request) -> Response:
    limit = request.number("limit", default=20, least=1)
    if limit > MAX_COMMITS:
        raise invalid(f"limit must be at most {MAX_COMMITS}.", status=422)
    commits, total = request.workspace.store.commits(
        request.params["agent_id"], limit=limit, offset=request.number("offset", default=0)
    )
    return Response({"commits": [_view(commit) for commit in commits], "total": total})


def _view(commit: Commit) -> dict[str, Any]:
    return {
        "id": _commit_id(commit.hash),
        "commit_hash": commit.hash,
        "parent_commit_hash": commit.parent,
        "created_at": commit.created_at and commit.created_at.isoformat(timespec="microseconds"),
        "full_name": commit.author,
    }


def _commit_id(commit_hash: str) -> str:
    return str(uuid.UUID(commit_hash[-32:], version=4))


ROUTES = (
    Route("GET", "/v1/platform/hub/repos/-/{agent_id}/directories", get_directory),
    Route("POST", "/v1/platform/hub/repos/-/{agent_id}/directories/commits", create_commit),
    Route("GET", "/commits/-/{agent_id}", list_commits),
)
