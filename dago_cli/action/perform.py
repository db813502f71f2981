"""Running the dago command that the inputs ask for."""

from __future__ import annotations

import io
import json
from dataclasses import replace

from dago_cli.action import checkout, extra
from dago_cli.action.advice import NO_PLAN, advised, judge_plan
from dago_cli.action.inputs import PROJECT_COMMANDS, Inputs, WorkspaceInputs
from dago_cli.action.job import Job
from dago_cli.action.outcome import Outcome, failure
from dago_cli.action.recorder import Recorder
from dago_cli.action.workspace import InputApp, InputResolver, check_workspaces
from dago_cli.commands.root import run
from dago_cli.config.envfile import Warn
from dago_cli.core.documents import dig
from dago_cli.core.errors import DagoError
from dago_cli.deploy.orphans import was_emptied
from dago_cli.project.files.agent import AGENT_FILE
from dago_cli.project.load.discover import find_projects
from dago_cli.project.load.loader import load_home
from dago_cli.ui.output import SCHEMA_VERSION, Output


def perform(inputs: Inputs, job: Job) -> Outcome:
    validated = None
    # Once the last project is removed there is nothing to validate, and an agent to retire.
    emptied = inputs.every and was_emptied(load_home(inputs.folder, inputs.env))
    if inputs.command == "validate" or (inputs.command in PROJECT_COMMANDS and not emptied):
        offline = WorkspaceInputs(provider=inputs.connection.provider)
        validated = _dago(replace(inputs, command="validate", connection=offline))
        if validated.exit_code or inputs.command == "validate":
            return replace(validated, advice=_folder_advice(inputs))
    outcome = _prepare_and_run(inputs, job)
    if inputs.command == "plan":
        if job.pull_request is not None and dig(outcome.document, "error", "code") == "missing_key":
            valid = validated or Outcome("validate", 0, {"schema_version": SCHEMA_VERSION}, "")
            document = {**valid.document, "skipped": "missing_key"}
            return replace(valid, document=document, advice=NO_PLAN)
        outcome = judge_plan(
            outcome,
            overwrite=inputs.overwrite,
            verify=inputs.verify or inputs.canary is not None,
            check=inputs.check,
            before_merge=job.before_merge,
        )
    return replace(advised(outcome), validation=validated.document if validated else None)


def arguments(inputs: Inputs, against: str | None) -> list[str]:
    """The command line. Values are joined to their options, so that none can pass for one."""
    command = inputs.command
    deploys, syncs = command == "deploy", command == "mcp-sync"
    wanted = {
        f"--dir={inputs.folder}": not syncs,
        f"--env={inputs.env}": inputs.env is not None,
        "--all": inputs.every,
        "--yes": command in ("deploy", "rollback", "mcp-sync"),
        "--overwrite": inputs.overwrite and command in ("deploy", "rollback"),
        "--verify": inputs.verify and deploys,
        f"--canary={inputs.canary}": inputs.canary is not None and deploys,
        f"--promote-after={inputs.promote_after}": inputs.promote_after is not None and deploys,
        "--wait": inputs.wait and deploys,
        "--prune": inputs.prune and deploys,
        f"--break-glass={inputs.break_glass}": inputs.break_glass is not None and deploys,
        "--draft": inputs.draft,
        # The job cannot know who wrote the folder, whatever event started it.
        "--unreviewed": inputs.draft,
        f"--against={against}": against is not None,
        f"--repeat={inputs.repeat}": inputs.repeat is not None and command == "test",
        "--no-commands": syncs,
        "--online": command == "doctor",
    }
    options = ["--json", *(argument for argument, given in wanted.items() if given)]
    if syncs:
        return ["mcp-servers", "sync", *options, "--", str(inputs.folder)]
    return [command, *options]


def _folder_advice(inputs: Inputs) -> str | None:
    if inputs.every or (inputs.folder / AGENT_FILE).exists() or not find_projects(inputs.folder):
        return None
    return "There are projects below `dir`. Name one of them, or set the input `all` to true."


def _prepare_and_run(inputs: Inputs, job: Job) -> Outcome:
    warnings = io.StringIO()
    warn = Output(stderr=warnings).warn
    try:
        if inputs.draft or extra.is_needed(inputs, check_workspaces(inputs)):
            extra.install()
        outcome = _dago(inputs, _base(inputs, job, warn) if inputs.draft else None)
    except DagoError as error:
        outcome = failure(inputs.command, error)
    return replace(outcome, messages=warnings.getvalue() + outcome.messages)


def _base(inputs: Inputs, job: Job, warn: Warn) -> str | None:
    base = checkout.base_commit(job, inputs.folder)
    if base and not checkout.has_commit(job, inputs.folder, base):
        warn(
            f"Nothing is compared, because the checkout lacks the base commit {base[:7]}. "
            "Give actions/checkout `fetch-depth: 0`."
        )
        return None
    return base or None


def _dago(inputs: Inputs, against: str | None = None) -> Outcome:
    """Run a command in this process, past the launcher, so that no update swaps the version."""
    out = Recorder()
    app = InputApp(
        out,
        io.StringIO(inputs.prompt),
        resolver=InputResolver(inputs.connection),
        inputs=inputs,
    )
    code = run(app, arguments(inputs, against))
    document = json.loads(out.json.getvalue())
    return Outcome(inputs.command, code, document, out.messages.getvalue(), out.blocks())
