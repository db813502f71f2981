from __future__ import annotations

from pathlib import Path

import click

from dago_cli.checks.file import load_checks
from dago_cli.checks.junit import junit_xml
from dago_cli.checks.run import TIMEOUT, RunOptions, Suite, run_suites
from dago_cli.commands.app import App, Command, dir_option, env_option, workspace_option
from dago_cli.commands.seconds import seconds
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import ChecksFailedError, DagoError
from dago_cli.deploy.find import require_agent
from dago_cli.project.load import load_ref
from dago_cli.ui.checks import show_checks
from dago_cli.ui.text import count, one_line


@click.command(
    "test", cls=Command, examples=["dago test -w local", "dago test --env staging --junit out.xml"]
)
@click.option(
    "--junit",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also write the results as JUnit XML.",
)
@click.option(
    "--timeout", type=seconds, metavar="S", help="The time limit of each check (default: 300)."
)
@dir_option
@env_option
@workspace_option
def command(
    app: App,
    junit: Path | None,
    timeout: float | None,
    folder: Path,
    env: str | None,
    workspace: str | None,
) -> None:
    """Run the project's checks against its agent.

    Each check in checks.toml gets a fresh thread of the deployed agent, so deploy your edits
    first. No tool is ever approved. A failed check exits 5.
    """
    ref = load_ref(folder, env=env)
    if not (checks := load_checks(ref.root)):
        raise DagoError(
            "The project has no checks.",
            hint="Write one in checks.toml:\n"
            '    [[check]]\n    name = "greets"\n    prompt = "Say hello."\n'
            '    matches = ["(?i)hello"]',
            code="no_checks",
            details={"checks": []},
        )
    opened = app.workspace(workspace, ref)
    agent = require_agent(ref, opened)
    app.out.note((f"Running {count(len(checks), 'check')} on {one_line(agent.name)}...", "dim"))
    runs = opened.runs.for_project(ref.root, warn=app.out.warn)
    suite = Suite(runs, agent.id, AgentSpec(agent.settings, agent.files), checks)
    (results,) = run_suites([suite], RunOptions(timeout=timeout or TIMEOUT))
    show_checks(app.out, results)
    failed = sum(not result.passed for result in results)
    report = {"agent_id": agent.id, "passed": not failed, "checks": [r.as_json() for r in results]}
    if junit:
        try:
            junit.parent.mkdir(parents=True, exist_ok=True)
            junit.write_bytes(junit_xml({agent.name: results}))
        except OSError as cause:
            message = f"The report {junit} cannot be written: {cause.strerror}."
            raise DagoError(message, code="system", details=report) from cause
    if failed:
        raise ChecksFailedError(f"{one_line(agent.name)} failed its checks.", details=report)
    app.out.data(report)
