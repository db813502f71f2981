"""The engine of durable runs, with its log lines and metrics."""

from __future__ import annotations

from prometheus_client import Gauge

from dago_cli.core.errors import WorkspaceError
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.server.telemetry import Telemetry
from dago_cli.service.engine.queue import Engine, EngineOptions
from dago_cli.service.store.runs import RunRow
from dago_cli.service.usage import seconds_of


def make_engine(workspace: LocalWorkspace, options: EngineOptions, telemetry: Telemetry) -> Engine:
    def ended(run: RunRow) -> None:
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

    def queued() -> float:
        try:
            return engine.queued()
        except WorkspaceError:  # the other metrics matter most in an outage
            return float("nan")

    engine, registry = Engine(workspace, options, ended, telemetry.log), telemetry.registry
    Gauge("dago_runs_queued", "Runs that wait for any replica.", registry=registry).set_function(
        queued
    )
    running = Gauge("dago_runs_running", "Runs on this replica.", registry=registry)
    running.set_function(lambda: len(engine.attempts))
    return engine
