"""The hub's routes: an agent's file history. They are the same for both APIs."""

from __future__ import annotations

import uuid
from typing import Any

from dago_cli.core.deploys import Commit
from tests.support.langsmith.bodies import Body, invalid
from tests.support.langsmith.calls import Call, Endpoint
from tests.support.langsmith.files import read_entries
from tests.support.langsmith.models import FileEntry
from tests.support.local_trees import (
    commit_files,
    commits_page,
    file_map,
)

MAX_COMMITS = 100


class _CommitBody(Body):
    files: dict[str, FileEntry | None]
    parent_commit: str = ""


def get_directory(call: Call) -> object:
    commit = call.query.get("commit") or "latest"
    _, tree = call.workspace.store.read(
        call.params["agent_id"], None if commit == "latest" else commit
    )
    return {
        "commit_id": _commit_id(tree.commit),
        "commit_hash": tree.commit,
        "files": file_map(tree),
    }


def create_commit(call: Call) -> object:
    body = call.body(_CommitBody)
    commit = commit_files(
        call.agents,
        call.params["agent_id"],
        read_entries(body.sent()["files"]),
        parent=body.parent_commit or None,
    )
    return {"commit": _view(call, commit)}


def list_commits(call: Call) -> object:
    limit = call.number("limit", default=20, least=1)
    if limit > MAX_COMMITS:
        raise invalid(f"limit must be at most {MAX_COMMITS}.", status=422)
    commits, total = commits_page(
        call.workspace.store,
        call.params["agent_id"],
        limit=limit,
        offset=call.number("offset", default=0),
    )
    return {"commits": [_view(call, commit) for commit in commits], "total": total}


def _view(call: Call, commit: Commit) -> dict[str, Any]:
    return {
        "id": _commit_id(commit.hash),
        "commit_hash": commit.hash,
        "parent_commit_hash": commit.parent,
        "created_at": commit.created_at and commit.created_at.isoformat(timespec="microseconds"),
        "full_name": commit.author,
    }


def _commit_id(commit_hash: str) -> str:
    return str(uuid.UUID(commit_hash[-32:], version=4))


DIRECTORY_ROUTES = (
    Endpoint("GET", "/repos/-/{agent_id}/directories", get_directory, "read"),
    Endpoint("POST", "/repos/-/{agent_id}/directories/commits", create_commit, "deploy"),
)
COMMIT_ROUTES = (Endpoint("GET", "/-/{agent_id}", list_commits, "read"),)
