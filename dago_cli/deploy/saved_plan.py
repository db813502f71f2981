"""A saved plan: digests of the project, the target and the agent as they were reviewed."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from dago_cli.core.errors import RefusedError
from dago_cli.core.files import digest_json
from dago_cli.core.hints import suggest
from dago_cli.core.identity import Identity
from dago_cli.core.schedules import schedule_digest
from dago_cli.deploy.plan import Plan
from dago_cli.system.disk import write_atomic
from dago_cli.system.versioned import DamagedError, versioned

VERSION = 1
_MAX_BYTES = 16 * 1024 * 1024

_WHAT = {
    "endpoint": "the workspace",
    "workspace_id": "the workspace",
    "deployment_id": "the project's id",
    "project": "the project",
    "agent": "the remote agent",
}


class SavedPlan(NamedTuple):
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
        if plan.schedules:  # the agent's fingerprint does not cover the live ones
            changes.append([schedule_digest(c.name, c.old) for c in plan.schedules])
        return cls(
            **_place(plan.identity),
            project=plan.spec.digest,
            agent=plan.agent.token.fingerprint if plan.agent else None,
            changes=digest_json([sorted(names) for names in changes]),
        )

    def require_same(self, plan: Plan) -> None:
        if not (plan.is_rolling_out and plan.spec.digest == self.project):  # it was applied
            self._require(SavedPlan.of(plan))

    def require_same_target(self, identity: Identity) -> None:
        """Raise if the plan was made for another target. This needs no request."""
        self._require(self._replace(**_place(identity)))

    def _require(self, now: SavedPlan) -> None:
        if now == self:
            return
        _require_environment(self.environment, now.environment)
        moved = (what for key, what in _WHAT.items() if getattr(now, key) != getattr(self, key))
        raise stale(f"{next(moved, 'the project')} has changed since it was made")

    def save(self, path: Path) -> None:
        _write(path, self._asdict())


class SavedPlans(NamedTuple):
    """What `plan --all` saw: each project's plan by its deployment id, and the orphans' ids."""

    environment: str | None
    plans: Mapping[str, SavedPlan]
    orphans: Sequence[str]

    @classmethod
    def of(cls, env: str | None, plans: Sequence[Plan], orphans: Sequence[str]) -> SavedPlans:
        return cls(env, {p.identity.deployment_id: SavedPlan.of(p) for p in plans}, orphans)

    def require_projects(self, env: str | None, ids: Collection[str]) -> None:
        _require_environment(self.environment, env)
        if self.plans.keys() != set(ids):
            raise stale("a project has been added or removed since it was made", "plan --all")

    def require_orphans(self, ids: Collection[str]) -> None:
        if not set(ids) <= set(self.orphans):
            raise stale("an agent has lost its project since it was made", "plan --all")

    def save(self, path: Path) -> None:
        plans = {key: plan._asdict() for key, plan in self.plans.items()}
        _write(path, self._asdict() | {"plans": plans})


def stale(reason: str, command: str = "plan") -> RefusedError:
    return RefusedError(
        f"The plan is stale: {reason}.",
        hint=f"Make and review a new one with `{suggest(f'{command} --out FILE')}`.",
        code="stale_plan",
    )


def read_saved_plan(path: Path) -> SavedPlan | SavedPlans:
    with path.open("rb") as file:  # it may be a pipe
        content = file.read(_MAX_BYTES)
    try:
        with versioned(content, VERSION, name=str(path)) as document:
            if "plans" not in document:
                return SavedPlan(**document)
            plans = {key: SavedPlan(**plan) for key, plan in document["plans"].items()}
            return SavedPlans(document["environment"], plans, [*map(str, document["orphans"])])
    except DamagedError as error:
        hint = f"Make a new plan with `{suggest('plan --out FILE')}`."
        raise DamagedError(f"{path} is not a saved plan, or is damaged.", hint=hint) from error


def _place(identity: Identity) -> dict[str, Any]:
    return {key: value for key, value in asdict(identity).items() if key != "repository"}


def _require_environment(planned: str | None, now: str | None) -> None:
    if planned != now:
        was, wanted = (f"the environment {e}" if e else "no environment" for e in (planned, now))
        raise RefusedError(
            f"The plan was made for {was}, and this deploy is for {wanted}.",
            hint=f"Add --env {planned}." if planned else "Leave out --env.",
            code="stale_plan",
        )


def _write(path: Path, document: dict[str, Any]) -> None:
    text = json.dumps({"schema_version": VERSION, **document}, indent=2)
    content = f"{text}\n".encode()
    # A rename would put a file in the place of a pipe, a device or a link, as /dev/stdout is.
    if path.exists() and not path.is_file():
        path.write_bytes(content)
    else:
        write_atomic(path.resolve() if path.is_symlink() else path, content)
