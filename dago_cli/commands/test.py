from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from dago_cli.checks.model import Check
from dago_cli.checks.preflight import substitutes
from dago_cli.checks.run import JOBS, TIMEOUT, RunOptions, Suite
from dago_cli.checks.trial import Trial, choose_checks, draft_trial, run_trials
from dago_cli.checks.watcher import Watcher
from dago_cli.commands import app as shared
from dago_cli.commands.app import App, Command
from dago_cli.commands.option_types import seconds, whole_number
from dago_cli.commands.run_options import draft_option, max_steps_option, require_draft_options
from dago_cli.commands.signals import terminate_as_interrupt
from dago_cli.commands.validation import load_all
from dago_cli.commands.watch import run_on_each_save
from dago_cli.commands.which_agent import agent_option
from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.errors import DagoError, ProjectError, UsageError
from dago_cli.core.hints import invocation, suggest
from dago_cli.core.state import State
from dago_cli.core.words import first_few
from dago_cli.deploy.find import require_agent
from dago_cli.deploy.plan import differences
from dago_cli.ops.lookup import find_agent
from dago_cli.project.load.loader import load_project, load_ref
from dago_cli.project.model import Project, ProjectRef
from dago_cli.system.paths import shown_path
from dago_cli.ui.progress import progress
from dago_cli.ui.trials import announce, report_all, report_one
from dago_cli.workspace.base import Workspace

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(
    "test",
    cls=Command,
    examples=[
        "dago test --draft --watch",
        "dago test --draft --against main --repeat 5 --html checks.html",
        "dago test --env staging --junit out.xml",
    ],
)
@draft_option
@click.option("--watch", is_flag=True, help="With --draft, run again whenever a file is saved.")
@click.option("--against", metavar="REV", help="With --draft, compare with this git revision.")
@click.option(
    "--unreviewed",
    is_flag=True,
    help="With --draft, reach no MCP server: a call without a mock fails.",
)
@agent_option
@click.option("--only", metavar="NAME", multiple=True, help="Run only this check. Repeatable.")
@click.option(
    "--repeat", type=whole_number(1, 1000), default=1, metavar="N", help="Run each check N times."
)
@click.option(
    "--jobs",
    type=whole_number(1, 64),
    default=JOBS,
    metavar="N",
    help=f"Run this many at once (default: {JOBS}).",
)
@click.option(
    "--timeout",
    type=seconds,
    metavar="SECONDS",
    help="The time limit of each check (default: 300).",
)
@max_steps_option
@click.option("--junit", type=_FILE, metavar="FILE", help="Also write the results as JUnit XML.")
@click.option("--html", type=_FILE, metavar="FILE", help="Also write them as one web page.")
@shared.all_option
@shared.project_options
def command(
    app: App,
    draft: bool,
    watch: bool,
    against: str | None,
    unreviewed: bool,
    agent: str | None,
    only: Sequence[str],
    repeat: int,
    jobs: int,
    timeout: float | None,
    max_steps: int | None,
    junit: Path | None,
    html: Path | None,
    every: bool,
    folder: Path,
    env: str | None,
    workspace: str | None,
) -> int | None:
    """Run the project's checks.

    Each check in checks.toml gets a fresh thread of the deployed agent, or with --draft of the
    folder as it is. Only a mocked tool is ever approved. A failed check exits 5.
    """
    require_draft_options(app, draft, workspace, agent=agent)
    for_drafts = {"--unreviewed": unreviewed, "--against": against is not None, "--watch": watch}
    for flag, given in for_drafts.items():
        if given and not draft:
            raise UsageError(f"{flag} needs --draft.")
    if every:
        shared.refuse_together("--all", agent=agent)

    def prepare(ref: ProjectRef, checks: Sequence[Check]) -> Trial:
        def warn(text: str) -> None:
            app.out.warn(f"{shown_path(ref.root)}: {text}" if every else text)

        if draft:
            project = ref if isinstance(ref, Project) else app.project(folder, env)
            return draft_trial(project, checks, warn, against=against, unreviewed=unreviewed)
        return deployed_trial(ref, checks, app.workspace(workspace, ref), warn, agent=agent)

    def run_checks(stop: threading.Event) -> int | None:
        refs = load_all(app.out, folder, env) if every else [load_ref(folder, env=env)]
        trials: list[Trial] = []
        failures: list[tuple[ProjectRef, DagoError]] = []
        for ref, checks in choose_checks(refs, only, app.out.warn):
            try:
                with invocation(folder=shown_path(ref.root) if every else folder):
                    trials.append(prepare(ref, checks))
            except DagoError as error:
                if not every or isinstance(error, UsageError):
                    raise
                failures.append((ref, error))
        total = repeat * sum(len(suite.runnable) for trial in trials for suite in trial.suites)
        announce(app.out, trials, repeat)
        with progress(app.out, "Checking", total) as advance:
            options = RunOptions(
                timeout=timeout or TIMEOUT,
                max_steps=max_steps,
                repeat=repeat,
                jobs=jobs,
                advance=advance,
                stop=stop,
            )
            trials = run_trials(trials, options)
        if every:
            return report_all(app.out, trials, failures, junit=junit, html=html)
        fields = report_one(app.out, trials[0], junit=junit, html=html)
        if failure := trials[0].error:
            failure.details |= fields
            raise failure
        app.out.data(fields)
        return None

    watcher = Watcher(folder, env, every, reports=filter(None, (junit, html)))
    with terminate_as_interrupt():
        if watch and watcher.projects():  # a wrong --dir fails at once
            return run_on_each_save(app.out, watcher, run_checks)
        return run_checks(threading.Event())


def deployed_trial(
    ref: ProjectRef,
    checks: Sequence[Check],
    workspace: Workspace,
    warn: Callable[[str], None],
    *,
    agent: str | None = None,
) -> Trial:
    """The trial of the deployed agent. It warns if the folder differs from that agent.

    `agent` is an id or a name, in place of the project's agent.
    """
    if agent is None:
        live = require_agent(ref, workspace)
    else:
        live = workspace.agents.observe(find_agent(workspace.agents, agent).id)
    if how := _how_it_differs(ref, live, workspace):
        draft = suggest("test --draft", agent=None, workspace=None)
        warn(
            f"The folder differs from the deployed agent that is tested: {how}. "
            f"To test the folder, run `{draft}`."
        )
    runs = workspace.runs.for_project(ref.root, warn=warn)
    spec = AgentSpec(live.settings, live.files)
    unmocked = [check for check in checks if not check.has_mocks]  # the others are skipped
    drafts = substitutes(unmocked, ref, workspace, warn, deployed=spec, draft=spec)
    suite = Suite(runs, live.id, spec, checks, drafts)
    return Trial(live.name, ref.root, suite, differs=bool(how))


def _how_it_differs(ref: ProjectRef, live: Observed, workspace: Workspace) -> str:
    try:
        project = ref if isinstance(ref, Project) else load_project(ref.root, env=ref.env)
    except ProjectError:
        return "it is not valid"
    spec = workspace.agents.lower(project.spec, live).spec
    paths, keys = differences(spec, live, live.baseline or State())
    return first_few([*paths, *keys], 3)
