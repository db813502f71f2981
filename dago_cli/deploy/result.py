"""What became of a deploy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from dago_cli.core.agent import Health, Observed
from dago_cli.core.errors import ChecksFailedError
from dago_cli.core.hints import suggest
from dago_cli.core.rollouts import Rollout
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.write import Applied

if TYPE_CHECKING:
    from dago_cli.checks.results import CheckResult
    from dago_cli.core.comparison import Comparison


class Verification(NamedTuple):
    """The result of `--verify`: the checks, and the restored agent if they failed."""

    checks: tuple[CheckResult, ...] = ()
    restored: Observed | None = None
    error: ChecksFailedError | None = None  # None: it passed

    def as_json(self) -> dict[str, Any]:
        checks = [result.as_json() for result in self.checks]
        return {"checks": checks, "restored": self.restored is not None}


class NothingDeployedError(ChecksFailedError):
    """Checks failed on a draft or a candidate, before anything was deployed."""

    def __init__(self, message: str, checks: tuple[CheckResult, ...]) -> None:
        draft = suggest("test --draft", agent=None, workspace=None)
        hint = f"`{draft}` checks the folder again."
        details = Verification(checks).as_json()
        super().__init__(f"{message}\nNothing was deployed.", hint=hint, details=details)
        self.checks = checks


@dataclass(frozen=True)
class Deployed:
    """The result of a deploy or a rollback."""

    applied: Applied
    url: str | None
    health: Health | None = None  # None: not asked for, or not available
    verification: Verification | None = None
    rollout: Rollout | None = None  # of this content, as it was last seen
    comparison: Comparison | None = None  # of its two sides, once it was followed to its end

    @property
    def agent_id(self) -> str:
        return self.applied.agent.id

    @property
    def live(self) -> Observed:
        """The agent as the command left it, which after failed checks may be a restored one."""
        restored = self.verification.restored if self.verification else None
        return restored or self.applied.agent

    @property
    def revision(self) -> str:
        return self.live.live_revision

    @property
    def changed(self) -> bool:
        return self.applied.deploy_id is not None

    @property
    def plan(self) -> Plan:
        return self.applied.plan

    @property
    def failure(self) -> ChecksFailedError | None:
        """The error of a deploy that did not pass its checks, or whose rollout was aborted."""
        if self.rollout and self.rollout.state == "aborted" and self.comparison:
            return ChecksFailedError(
                f"The rollout of {self.rollout.revision} was aborted. {self.rollout.reason}",
                hint=f"`{suggest('rollout status')}` shows both sides.",
                code="rollout_aborted",
            )
        return self.verification.error if self.verification else None
