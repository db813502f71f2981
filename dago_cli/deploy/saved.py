"""A saved plan: digests of the project, the target and the agent as they were reviewed."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dago_cli.core.errors import RefusedError
from dago_cli.core.files import digest_json
from dago_cli.core.hints import suggest
from dago_cli.core.identity import Identity
from dago_cli.deploy.plan import Plan
from dago_cli.system.disk import write_atomic
from dago_cli.system.versioned import DamagedError, versioned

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
            **asdict(plan.identity),
            project=plan.spec.digest,
            agent=plan.agent.token.fingerprint if plan.agent else None,
            changes=digest_json([sorted(names) for names in changes]),
        )

    def require_same(self, plan: Plan) -> None:
        self._require(SavedPlan.of(plan))

    def require_same_target(self, identity: Identity) -> None:
        """The part that needs no request."""
        self._require(replace(self, **asdict(identity)))

    def _require(self, now: SavedPlan) -> None:
        if now == self:
            return
        moved = (what for key, what in _WHAT.items() if getattr(now, key) != getattr(self, key))
        raise RefusedError(
            f"The plan is stale: {next(moved, 'the project')} has changed since it was made.",
            hint=f"Make and review a new one with `{suggest('plan --out FILE')}`.",
            code="stale_plan",
        )

    def save(self, path: Path) -> None:
        text = json.dumps({"schema_version": VERSION, **asdict(self)}, indent=2)
        write_atomic(path, f"{text}\n".encode())


def read_saved_plan(path: Path) -> SavedPlan:
    hint = f"Make a new plan with `{suggest('plan --out FILE')}`."
    with path.open("rb") as file:  # it may be a pipe
        content = file.read(_MAX_BYTES)
    try:
        with versioned(content, VERSION, name=str(path)) as document:
            return SavedPlan(**document)
    except DamagedError as error:
        raise DamagedError(f"{path} is not a saved plan, or is damaged.", hint=hint) from error
