"""The `Rollouts` protocol on dago's own database: watching a rollout, and steering it by hand."""

from __future__ import annotations

from dago_cli.core.comparison import Comparison
from dago_cli.core.rollouts import Rollout
from dago_cli.service.monitoring.judge import judge_due
from dago_cli.service.monitoring.scoreboard import Scoreboard
from dago_cli.service.rollouts import RolloutService
from dago_cli.service.service import Service
from dago_cli.service.store import rollouts
from dago_cli.service.store.run_locks import fail_dead_runs


class RolloutSteering:
    def __init__(self, service: Service, actor: str | None = None) -> None:
        self._service, self._rollouts = service, RolloutService(service, actor)

    def status(self, agent_id: str, revision: str | None = None) -> Comparison | None:
        if self._service.engine is None:  # a command may have died before it judged its run
            fail_dead_runs(self._service.database)
            judge_due(self._service)
        rollout = self._rollouts.get(agent_id, revision)
        return self._compared(rollout) if rollout else None

    def set_share(self, agent_id: str, share: int, revision: str | None = None) -> Comparison:
        return self._compared(self._rollouts.set_share(agent_id, share, revision))

    def promote(self, agent_id: str, revision: str | None = None) -> Comparison:
        return self._compared(self._rollouts.promote(agent_id, "Promoted by hand.", revision))

    def abort(self, agent_id: str, revision: str | None = None) -> Comparison:
        return self._compared(self._rollouts.abort(agent_id, "Aborted by hand.", revision))

    def _compared(self, rollout: Rollout) -> Comparison:
        with self._service.database.read() as db:
            if row := rollouts.find(db, rollout.agent_id, rollout.revision):
                return Scoreboard(row).comparison(db)
        raise rollouts.no_such_candidate(rollout.agent_id, rollout.revision)
