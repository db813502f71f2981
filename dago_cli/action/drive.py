"""Running the real commands, and deciding what fails the job."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dago_cli.action.inputs import PROJECT_COMMANDS, Inputs
from dago_cli.action.workspace import InputResolver, check_workspaces, guarded_workspace
from dago_cli.commands.app import App
from dago_cli.commands.root import run
from dago_cli.config.resolve import Resolver
from dago_cli.core.errors import DagoError
from dago_cli.project.agent_file import AGENT_FILE
from dago_cli.project.discover import find_projects
from dago_cli.ui import exits
from dago_cli.ui.output import SCHEMA_VERSION, Output, error_fields, to_json

Document = Mapping[str, Any]

_NO_PLAN = (
    "No plan was made, because this run has no API key. The files are valid. "
    "GitHub gives no Actions secrets to a pull request from a fork or from Dependabot."
)
_DRIFT = (
    "To keep those edits, run `dago pull` for that folder and environment, and commit the result. "
    "To discard them, set the input `overwrite` to true."
)
# In place of the commands' own hints, which cannot be followed in a workflow.
_HINTS = {
    "missing_key": "Pass the key from a secret, as the Action's input `api-key`.",
    "wrong_workspace": "In the Action, the input `workspace-id` says which workspace this is.",
    "missing_extra": (
        "The Action installs dago without its `local` extra. Use a remote workspace, or install "
        "dago with that extra and call it from a `run:` step."
    ),
}
_ADVICE = {**_HINTS, "drift": _DRIFT}


@dataclass(frozen=True)
class Outcome:
    """`command` made `document`, its JSON, and `messages`, its standard error.

    `advice` is the Action's own word on it, and never holds text from elsewhere.
    `validation` is the JSON of the `validate` that came first.
    """

    command: str
    exit_code: int
    document: Document
    messages: str
    advice: str | None = None
    validation: Document | None = None

    @property
    def error_code(self) -> str | None:
        return self.document["error"]["code"] if "error" in self.document else None

    @property
    def entries(self) -> Sequence[Document]:
        """One result for each project."""
        projects: Sequence[Document] = self.document.get("projects", [self.document])
        return projects


def perform(inputs: Inputs, *, in_pull_request: bool) -> Outcome:
    validated = None
    if inputs.command in PROJECT_COMMANDS:
        offline = replace(
            inputs, command="validate", api_key=None, endpoint=None, workspace_id=None
        )
        validated = _dago("validate", arguments(offline), InputResolver(offline))
        if validated.exit_code or inputs.command == "validate":
            return replace(validated, advice=_folder_advice(inputs))
    outcome = _in_workspace(inputs)
    if inputs.command == "plan":
        if validated and in_pull_request and outcome.error_code == "missing_key":
            document = {**validated.document, "skipped": "missing_key"}
            return replace(validated, document=document, advice=_NO_PLAN)
        outcome = judge_plan(outcome, overwrite=inputs.overwrite)
    return replace(_advised(outcome), validation=validated.document if validated else None)


def arguments(inputs: Inputs) -> list[str]:
    """A value is joined to its option, so that none can be taken for an option."""
    command = inputs.command
    wanted = {
        f"--dir={inputs.folder}": True,
        f"--env={inputs.env}": inputs.env is not None,
        "--all": inputs.every,
        "--yes": command in ("deploy", "rollback"),
        "--overwrite": inputs.overwrite and command in ("deploy", "rollback"),
        "--verify": inputs.verify and command == "deploy",
        "--online": command == "doctor",
    }
    return [command, "--json", *(argument for argument, given in wanted.items() if given)]


def judge_plan(outcome: Outcome, *, overwrite: bool) -> Outcome:
    """A plan fails where the deploy would. Changes alone are what a pull request is for."""
    plans = [entry for entry in outcome.entries if "error" not in entry]
    verdicts = {plan[key] for plan in plans for key in ("verdict", "verdict_with_overwrite")}
    if "blocked" in verdicts:
        code, advice = exits.FAILED, "A deploy would fail. The plan says what blocks it."
    elif "refused" in verdicts:
        code = exits.REFUSED
        advice = "A deploy would stop until `dago mcp-servers lock` accepts the changed tools."
    elif "drifted" not in verdicts:
        return outcome
    elif overwrite:
        code, advice = exits.DONE, "A deploy with `overwrite` discards edits made outside dago."
    else:
        code = exits.REFUSED
        advice = f"A deploy would stop, because of edits made outside dago (drift). {_DRIFT}"
    return replace(outcome, exit_code=exits.worst([outcome.exit_code, code]), advice=advice)


def failure(command: str, error: DagoError) -> Outcome:
    """An error of the Action's own, in the form that a command gives one."""
    messages = io.StringIO()
    Output(stderr=messages).error(error)
    document = json.loads(to_json({"schema_version": SCHEMA_VERSION, **error_fields(error)}))
    return Outcome(command, exits.exit_code(error), document, messages.getvalue())


def _advised(outcome: Outcome) -> Outcome:
    advice, messages = outcome.advice, outcome.messages
    for error in (entry["error"] for entry in outcome.entries if "error" in entry):
        advice = advice or _ADVICE.get(error["code"])
        if error["hint"] and error["code"] in _HINTS:
            messages = messages.replace(f"{error['hint']}\n", "")
    return replace(outcome, advice=advice, messages=messages)


def _folder_advice(inputs: Inputs) -> str | None:
    if inputs.every or (inputs.folder / AGENT_FILE).exists() or not find_projects(inputs.folder):
        return None
    return "There are projects below `dir`. Name one of them, or set the input `all` to true."


def _in_workspace(inputs: Inputs) -> Outcome:
    warnings = io.StringIO()
    try:
        resolver = InputResolver(inputs)
        check_workspaces(inputs, resolver, warn=Output(stderr=warnings).warn)
        syncs = inputs.command == "mcp-sync"
        args = _sync_arguments(inputs, resolver) if syncs else arguments(inputs)
        outcome = _dago(inputs.command, args, resolver, stdin=inputs.prompt)
    except DagoError as error:
        outcome = failure(inputs.command, error)
    return replace(outcome, messages=warnings.getvalue() + outcome.messages)


def _sync_arguments(inputs: Inputs, resolver: InputResolver) -> list[str]:
    name = inputs.env and guarded_workspace(inputs.folder, inputs.env, resolver)
    workspace = [f"--workspace={name}"] if name else []
    return ["mcp-servers", "sync", "--json", "--yes", *workspace, "--", str(inputs.folder)]


def _dago(command: str, args: list[str], resolver: Resolver, *, stdin: str = "") -> Outcome:
    """In this process and past the launcher, so that no update's pointer can swap the version."""
    out, err = io.StringIO(), io.StringIO()
    app = App(Output(as_json=True, stdout=out, stderr=err), io.StringIO(stdin), resolver=resolver)
    code = run(app, args)
    return Outcome(command, code, json.loads(out.getvalue()), err.getvalue())
