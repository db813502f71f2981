"""What the runner says about the job that the Action is in."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Job:
    """`checkout` is the folder that GitHub's paths start from. Unknown texts are empty."""

    checkout: Path
    api_url: str
    repository: str
    run_url: str
    pull_request: int | None

    def path(self, path: Path) -> str:
        """A path as GitHub spells it."""
        real = Path(os.path.realpath(path))
        inside = real.is_relative_to(self.checkout)
        return (real.relative_to(self.checkout) if inside else real).as_posix()


def read_job(environ: Mapping[str, str]) -> Job:
    server, repository, run = (
        environ.get(f"GITHUB_{name}", "") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID")
    )
    return Job(
        checkout=Path(environ.get("GITHUB_WORKSPACE", ".")).resolve(),
        api_url=environ.get("GITHUB_API_URL", "").rstrip("/"),
        repository=repository,
        run_url=f"{server}/{repository}/actions/runs/{run}" if server and run else "",
        pull_request=_pull_request(environ.get("GITHUB_EVENT_PATH")),
    )


def _pull_request(event_file: str | None) -> int | None:
    match json.loads(Path(event_file).read_bytes()) if event_file else None:
        case {"pull_request": {"number": int(number)}}:
            return number
        case {"issue": {"pull_request": dict(), "number": int(number)}}:
            return number
    return None
