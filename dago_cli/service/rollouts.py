"""Candidates: storing one, giving it a share of new threads, and making it live or withdrawing it.

Each method is one exclusive transaction. All but `stage` may be repeated after a lost reply.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

from dago_cli.core.change import ScheduleChange
from dago_cli.core.deploys import FAILED, PASSED, Deploy
from dago_cli.core.errors import RefusedError
from dago_cli.core.hints import suggest
from dago_cli.core.rollouts import Canary, Rollout
from dago_cli.core.schedules import by_name
from dago_cli.service.agent_rules import MAX_SETTINGS_BYTES, invalid
from dago_cli.service.agents import AgentService
from dago_cli.service.store import agent_rows, audit, events, rollouts
from dago_cli.service.store.database import Connection, timestamp
from dago_cli.service.store.rollouts import RolloutRow
from dago_cli.wire.agents import Agent, AgentHealth, AgentWrite

if TYPE_CHECKING:
    from pathlib import Path

    from dago_cli.service.service import Service

MAX_REASON = 1000
MAX_RUNS = 10**9


class RolloutService:
    """What `-w local`, the routes and the server's judge call. `actor` is the name of the key.

    Where `revision` may be left out, the rollout that is running is meant.
    """

    def __init__(self, service: Service, actor: str | None = None) -> None:
        self._service, self._database, self._actor = service, service.database, actor
        self._agents = AgentService(service, actor)

    def get(self, agent_id: str, revision: str | None = None) -> Rollout | None:
        """This candidate, or else the agent's latest rollout if it has had one."""
        with self._database.read() as db:
            if revision is not None:
                return _candidate(db, agent_id, revision).shown()
            agent_rows.get(db, agent_id)
            return row.shown() if (row := rollouts.latest(db, agent_id)) else None

    def stage(
        self,
        agent_id: str | None,
        fingerprint: str | None,
        write: AgentWrite,
        parts: Sequence[str] = (),
    ) -> Rollout:
        """Store a deploy that only its checks can reach. Without an agent, it is a first deploy.

        It holds up nothing, so whoever staged it may die. Raises ConflictError as a write does.
        """
        if write.record is None:
            raise invalid("A candidate needs the record of a deploy.")
        deploy = write.record.deploy
        if not re.fullmatch(r"\w{1,128}", deploy.content, re.ASCII):
            raise invalid("A deploy's content is a digest.")
        with self._database.write() as db:
            live = self._agents.get(agent_id) if agent_id else None
            agent_id, commit = self._agents.stage(agent_id, fingerprint or "", write)
            if rollouts.find(db, agent_id, deploy.id):
                raise invalid(f"The agent has a candidate {deploy.id} already.")
            row = RolloutRow(
                agent_id=agent_id,
                revision=deploy.id,
                state="staged",
                content=deploy.content,
                live_revision=live.revision if live else None,
                follows=live.deploys[0].id if live and live.deploys else None,
                parts=tuple(parts),
                commit=commit,
                fingerprint=fingerprint if live else None,
                write=write,
                staged_by=self._actor,
            )
            rollouts.add(db, row, timestamp(db))
            audit.record(db, self._actor, "stage-candidate", row.agent_id, row.revision)
            return row.shown()

    def health(self, agent_id: str, revision: str, *, runs_in: Path | None = None) -> AgentHealth:
        """Whether the candidate can run."""
        from dago_cli.service.health import read_health

        with self._database.read() as db:
            spec = self._agents.roles(agent_id, _candidate(db, agent_id, revision).commit)
        return read_health(self._service, {agent_id: spec}, runs_in)[0]

    def release(self, agent_id: str, revision: str, checks_run: int = 0) -> Rollout:
        """Make a staged candidate live. Raises ConflictError if the agent has moved on."""
        with self._database.write() as db:
            row = _candidate(db, agent_id, revision)
            if row.state == "promoted":
                return row.shown()
            _require_state(row, "staged")
            row = rollouts.update(db, row, write=_passed(row, checks_run))
            self._make_live(db, row, row.fingerprint)
            return self._end(db, row, "promoted", None)

    def discard(self, agent_id: str, revision: str, failure: str | None = None) -> None:
        """Give up a staged candidate. With a `failure`, its content counts as having failed."""
        with self._database.write() as db:
            row = rollouts.find(db, agent_id, revision)
            if row is None or row.state != "staged":
                return
            if failure is None:
                rollouts.remove(db, row)
            else:
                failed = _with_deploy(row, replace(row.deploy, verification=FAILED))
                self._end(db, rollouts.update(db, row, write=failed), "aborted", failure)

    def start(self, agent_id: str, revision: str, canary: Canary, checks_run: int = 0) -> Rollout:
        """Give a staged candidate its share. Raises ConflictError if the agent has moved on."""
        _check_canary(canary)
        if canary.monitors:
            from dago_cli.service.monitoring.vetting import require_judgeable

            with self._database.read() as db:
                row = _candidate(db, agent_id, revision)
            require_judgeable(self._service, row, canary.monitors)
        with self._database.write() as db:
            row = _candidate(db, agent_id, revision)
            if row.started_at:
                return row.shown()
            _require_state(row, "staged")
            if row.fingerprint is None:
                raise invalid("A first deploy has no live revision to be compared with.")
            self._agents.require_writable(agent_id, row.fingerprint)
            audit.record(db, self._actor, "start-rollout", agent_id, f"{revision} {canary.share}%")
            return rollouts.update(
                db,
                row,
                state="running",
                share=canary.share,
                promote_after=canary.promote_after,
                monitors=canary.monitors,
                write=_passed(row, checks_run),
                started_at=timestamp(db),
            ).shown()

    def set_share(self, agent_id: str, share: int, revision: str | None = None) -> Rollout:
        """Change the share of new threads. Those that exist stay on their side."""
        _check_canary(Canary(share=share))
        with self._database.write() as db:
            row = _meant(db, agent_id, revision)
            _require_state(row, "running")
            audit.record(db, self._actor, "set-rollout", agent_id, f"{row.revision} {share}%")
            return rollouts.update(db, row, share=share).shown()

    def promote(self, agent_id: str, reason: str, revision: str | None = None) -> Rollout:
        """Make the candidate live for all threads, with its schedules."""
        with self._database.write() as db:
            row = _meant(db, agent_id, revision)
            if row.state == "promoted":
                return row.shown()
            _require_state(row, "running")
            # No content can change while a rollout runs, so only dago's records may be newer.
            ended = self._end(db, row, "promoted", reason)
            self._make_live(db, row, self._agents.get(agent_id).fingerprint)
            return ended

    def abort(self, agent_id: str, reason: str, revision: str | None = None) -> Rollout:
        """Withdraw the candidate. The next run of each of its threads is on the live revision."""
        with self._database.write() as db:
            row = _meant(db, agent_id, revision)
            if row.state == "aborted":
                return row.shown()
            _require_state(row, "running")
            return self._end(db, row, "aborted", reason)

    def _end(
        self,
        db: Connection,
        row: RolloutRow,
        state: Literal["promoted", "aborted"],
        reason: str | None,
    ) -> Rollout:
        reason = reason and reason.replace("\0", " ")[:MAX_REASON]
        if row.state == "running":
            data = {"agent_id": row.agent_id, "revision": row.revision, "reason": reason}
            if state == "promoted":
                events.emit(db, "rollout.promoted", data)
            else:
                events.emit(db, "rollout.aborted", data)
            action = "promote-rollout" if state == "promoted" else "abort-rollout"
            audit.record(db, self._actor, action, row.agent_id, row.revision)
        return rollouts.update(
            db, row, state=state, reason=reason, ended_by=self._actor, ended_at=timestamp(db)
        ).shown()

    def _make_live(self, db: Connection, row: RolloutRow, fingerprint: str | None) -> None:
        agents = AgentService(self._service, row.staged_by)
        now = datetime.now(UTC).replace(microsecond=0)
        write = _with_deploy(row, replace(row.deploy, time=now, replacing=()))
        if fingerprint is None:
            before, agent = None, agents.create(write)
        else:
            before = agents.get(row.agent_id)
            agent = agents.update(row.agent_id, fingerprint, write)
        if due := _schedules_due(row.deploy, before, agent):
            from dago_cli.service.store.schedules import ScheduleStore  # it loads the cron parser

            for change in due:
                ScheduleStore(self._service.store, row.staged_by).swap(agent.id, change)


def _schedules_due(deploy: Deploy, before: Agent | None, agent: Agent) -> list[ScheduleChange]:
    """The changes that put a deploy's schedules in place. One edited since its plan is left."""
    live, wanted = by_name(s.schedule for s in agent.schedules), by_name(agent.deployed_schedules)
    recorded = by_name(before.deployed_schedules if before else ())
    changes = (ScheduleChange(name, live.get(name), wanted.get(name)) for name in {*live, *wanted})
    return [
        change
        for change in sorted(changes, key=lambda change: change.name)
        if change.old != change.new
        and (change.replaces in deploy.replacing or change.old == recorded.get(change.name))
    ]


def _passed(row: RolloutRow, checks_run: int) -> AgentWrite:
    """A healthy candidate with no checks has no verdict."""
    verification = PASSED if checks_run else None
    return _with_deploy(row, replace(row.deploy, verification=verification, checks_run=checks_run))


def _with_deploy(row: RolloutRow, deploy: Deploy) -> AgentWrite:
    assert row.write.record is not None
    return replace(row.write, record=replace(row.write.record, deploy=deploy))


def _check_canary(canary: Canary) -> None:
    if not 0 <= canary.share <= 100:
        raise invalid("A share is a percentage from 0 to 100.")
    if canary.promote_after is not None and not 0 < canary.promote_after <= MAX_RUNS:
        raise invalid("promote_after must be above 0, up to a billion.")
    if len(json.dumps(canary.monitors)) > MAX_SETTINGS_BYTES:
        raise invalid(f"The monitors take more than {MAX_SETTINGS_BYTES:,} bytes.")


def _candidate(db: Connection, agent_id: str, revision: str) -> RolloutRow:
    if row := rollouts.find(db, agent_id, revision):
        return row
    raise rollouts.no_such_candidate(agent_id, revision)


def _meant(db: Connection, agent_id: str, revision: str | None) -> RolloutRow:
    if revision is not None:
        return _candidate(db, agent_id, revision)
    agent_rows.get(db, agent_id)
    if row := rollouts.running(db, agent_id):
        return row
    hint = f"`{suggest('rollout status')}` shows how the last one ended."
    raise RefusedError("The agent has no rollout that is running.", hint=hint, code="no_rollout")


def _require_state(row: Rollout, state: Literal["staged", "running"]) -> None:
    if row.state != state:
        message = f"Revision {row.revision} is {row.state}, not {state}. {row.reason or ''}"
        raise RefusedError(message.strip(), code="no_rollout")
