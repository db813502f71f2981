"""A saved plan: digests of the project, the target and the agent as they were reviewed."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dago_cli.core.errors import DagoError, RefusedError
from dago_cli.core.files import digest_json
from dago_cli.core.target import Target
from dago_cli.deploy import state
from dago_cli.deploy.plan import Plan
from dago_cli.project.model import ProjectRef
from dago_cli.system.disk import write_atomic

VERSION = 1
_MAX_BYTES = 64 * 1024

_WHAT = {
    "endpoint": "the workspace",
    "workspace_id": "the workspace",
    "deployment_id": "the project's id",
    "environment": "the environment",
    "project": "the project",
    "agent": "the remote agent",
}


@dataclass(frozen=True, kw_only=True)
class SavedPlan:
    endpoint: str
    workspace_id: str | None
    deployment_id: str
    environment: str | None
    project: str
    agent: str | None
    changes: str

    @classmethod
    def of(cls, plan: Plan) -> SavedPlan:
        changes = [[c.key for c in plan.settings], [c.path for c in plan.files]]
        return cls(
            endpoint=plan.identity.endpoint,
            workspace_id=plan.identity.workspace_id,
            deployment_id=plan.identity.deployment_id,
            environment=plan.identity.environment,
            project=state.content_digest(plan.spec),
            agent=state.fingerprint(plan.agent) if plan.agent else None,
            changes=digest_json([sorted(names) for names in changes]),
        )

    def require_same(self, plan: Plan) -> None:
        self._require(SavedPlan.of(plan))

    def require_same_target(self, ref: ProjectRef, target: Target) -> None:
        """The part that needs no request."""
        self._require(
            replace(
                self,
                endpoint=target.endpoint,
                workspace_id=target.workspace_id,
                deployment_id=ref.deployment_id or "",
                environment=ref.env,
            )
        )

    def _require(self, now: SavedPlan) -> None:
        if now == self:
            return
        moved = (what for key, what in _WHAT.items() if getattr(now, key) != getattr(self, key))
        raise RefusedError(
            f"The plan is stale: {next(moved, 'the project')} has changed since it was made.",
            hint="Make and review a new one with `dago plan --out FILE`.",
            code="stale_plan",
        )

    def save(self, path: Path) -> None:
        text = json.dumps({"schema_version": VERSION, **asdict(self)}, indent=2)
        write_atomic(path, f"{text}\n".encode())


def read_saved_plan(path: Path) -> SavedPlan:
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES)
    try:
        document = json.loads(content)
        if document.pop("schema_version") > VERSION:
            raise DagoError(f"A newer dago wrote {path}.", hint="Update dago.", code="newer_format")
        return SavedPlan(**document)
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise DagoError(
            f"{path} is not a saved plan, or is damaged.",
            hint="Make one with `dago plan --out FILE`.",
            code="damaged_file",
        ) from error
