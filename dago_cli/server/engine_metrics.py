"""The log lines and metrics of the engine of durable runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from math import nan

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dago_cli.core.errors import WorkspaceError
from dago_cli.server.telemetry import Telemetry
from dago_cli.service.engine.queue import Engine, EngineOptions
from dago_cli.service.readiness import read_backlog
from dago_cli.service.service import Service
from dago_cli.service.store.database import Database
from dago_cli.service.store.runs import RunRow
from dago_cli.service.usage import seconds_of


def make_engine(workspace: Service, options: EngineOptions, telemetry: Telemetry) -> Engine:
    def ended(run: RunRow) -> None:
        telemetry.count_tokens(run.usage)
        telemetry.run(
            run.status,
            seconds_of(run),
            run_id=run.id,
            thread_id=run.thread_id,
            agent_id=run.agent_id,
            revision=run.revision,
            key=run.started_by,
            attempt=run.attempt,
            steps=run.steps,
            input_tokens=sum(tokens.input_tokens for tokens in run.usage),
            output_tokens=sum(tokens.output_tokens for tokens in run.usage),
            error=run.error and run.error.get("error"),  # its kind: the message may quote a prompt
        )

    engine = Engine(workspace, options, ended, telemetry.log)
    telemetry.registry.register(_EngineMetrics(engine, workspace.database))
    return engine


class _EngineMetrics(Collector):
    """The metrics that are read when Prometheus asks for them."""

    def __init__(self, engine: Engine, database: Database) -> None:
        self._engine, self._database = engine, database

    def collect(self) -> Iterator[Metric]:
        queued = oldest = approvals = nan
        with suppress(WorkspaceError):  # the other metrics matter most in an outage
            queued, oldest, approvals = read_backlog(self._database)
        for name, meaning, value in (
            ("dago_runs_running", "Runs on this replica.", len(self._engine.attempts)),
            ("dago_runs_queued", "Runs that wait for any replica.", queued),
            ("dago_oldest_run_seconds", "Age of the oldest run that has not ended.", oldest),
            ("dago_approvals_waiting", "Threads that wait for an approval.", approvals),
        ):
            yield GaugeMetricFamily(name, meaning, value)
        yield CounterMetricFamily(
            "dago_database_errors",
            "Transactions that the database failed.",
            self._database.failures,
        )
        ticks = CounterMetricFamily(
            "dago_ticks_dropped", "Ticks of schedules that started no run.", labels=["reason"]
        )
        for reason, count in self._engine.ticker.dropped.items():
            ticks.add_metric([reason], count)
        yield ticks
