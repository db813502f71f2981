"""A project with no dago_deployment_id, and the id that it had before, such as before a merge."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace

from dago_cli.core.errors import DagoError
from dago_cli.core.hints import suggest
from dago_cli.project.files.agent import AGENT_FILE, deployment_id
from dago_cli.project.git.repository import run_git
from dago_cli.project.load.discover import folders_sharing_id
from dago_cli.project.model import ProjectRef

_MOST_COMMITS = 20


def missing_id(ref: ProjectRef) -> DagoError:
    message = "agent.json has no extras.dago_deployment_id, which is how dago finds its agent."
    adopt = suggest("adopt")
    if old := committed_id(ref):
        message += f" An earlier commit has the id {old}."
        hint = f"Run `{adopt}` to put that id back."
    else:
        hint = f"Run `{adopt}` to add one, or `{suggest('adopt AGENT')}` to take over an agent too."
    return DagoError(message, hint=hint, code="no_deployment_id")


def committed_id(ref: ProjectRef) -> str | None:
    """The id that git last saw in this agent.json, unless another folder has it now."""
    if ref.repository is None:
        return None
    # Without --full-history, git skips the side of a merge whose version was dropped.
    asked = ("rev-list", "--full-history", f"--max-count={_MOST_COMMITS}", "HEAD", "--", AGENT_FILE)
    commits = (run_git(ref.root, *asked) or b"").decode().split()
    return unless_taken(ref, (_id_at(ref, commit) for commit in commits))


def unless_taken(ref: ProjectRef, ids: Iterable[str | None]) -> str | None:
    """The first of these ids. None if another folder has it, as the original of a copy does."""
    found = next(filter(None, ids), None)
    return None if folders_sharing_id(replace(ref, deployment_id=found)) else found


def _id_at(ref: ProjectRef, commit: str) -> str | None:
    content = run_git(ref.root, "cat-file", "blob", f"{commit}:./{AGENT_FILE}")
    try:
        return deployment_id(json.loads(content or b""))
    except (ValueError, RecursionError):
        return None
