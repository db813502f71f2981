"""What the runner says about the job that the Action is in."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dago_cli.core.documents import dig


@dataclass(frozen=True)
class Job:
    """The workflow's job. GitHub's paths start from `checkout`, and unknown texts are empty."""

    checkout: Path
    api_url: str
    graphql_url: str
    repository: str
    run_url: str
    pull_request: int | None
    head_commit: str
    base_commit: str
    starts_on_base: bool  # actions/checkout takes the base branch, unless it is told otherwise

    @property
    def before_merge(self) -> bool:
        """In a pull request or a merge queue."""
        return self.pull_request is not None or bool(self.base_commit)

    def path(self, path: Path) -> str:
        """A path as GitHub spells it."""
        real = Path(os.path.realpath(path))
        inside = real.is_relative_to(self.checkout)
        return (real.relative_to(self.checkout) if inside else real).as_posix()


def read_job(environ: Mapping[str, str]) -> Job:
    server, repository, run = (
        environ.get(f"GITHUB_{name}", "") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID")
    )
    api_url, path = environ.get("GITHUB_API_URL", "").rstrip("/"), environ.get("GITHUB_EVENT_PATH")
    event = json.loads(Path(path).read_bytes()) if path else None
    base = _text(event, "pull_request", "base", "sha") or _text(event, "merge_group", "base_sha")
    return Job(
        checkout=Path(environ.get("GITHUB_WORKSPACE", ".")).resolve(),
        api_url=api_url,
        graphql_url=environ.get("GITHUB_GRAPHQL_URL") or f"{api_url}/graphql",
        repository=repository,
        run_url=f"{server}/{repository}/actions/runs/{run}" if server and run else "",
        pull_request=_pull_request(event),
        head_commit=_text(event, "pull_request", "head", "sha"),
        base_commit=base,
        starts_on_base=environ.get("GITHUB_EVENT_NAME") in ("pull_request_target", "issue_comment"),
    )


def _text(value: Any, *keys: str) -> str:
    return found if isinstance(found := dig(value, *keys), str) else ""


def _pull_request(event: object) -> int | None:
    match event:
        case {"pull_request": {"number": int(number)}}:
            return number
        case {"issue": {"pull_request": dict(), "number": int(number)}}:
            return number
    return None
