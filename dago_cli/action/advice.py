"""Which plans fail the job, and the commands' hints in the terms of a workflow."""

from __future__ import annotations

from dataclasses import replace

from dago_cli.action.outcome import Outcome
from dago_cli.deploy.context import BREAK_GLASS
from dago_cli.ui import exits

NO_PLAN = (
    "No plan was made, because this run has no API key. The files are valid. "
    "GitHub gives no Actions secrets to a pull request from a fork or from Dependabot."
)
_AFTER = "If the earlier environment has a key of its own, pass it as the input `after-api-key`."
# In place of the commands' own hints, which cannot be followed in a workflow.
_HINTS = {
    "missing_key": (
        "Pass the key from a secret: a workspace's as the Action's input `api-key`, and a model's "
        "in the step's `env:`. A fork's pull request gets no secrets."
    ),
    "wrong_workspace": "In the Action, the input `workspace-id` says which workspace this is.",
    "env_required": "Set the Action's input `env`.",
    "missing_extra": "For this, install dago with that extra and call it from a `run:` step.",
    "may_exist": "Create the agent on your own machine first, and commit its `agent_id`.",
}
_OPTIONS = {
    "add `--overwrite`": "set the input `overwrite`",
    "deploy with `--overwrite`": "set the input `overwrite`",
    BREAK_GLASS: "In an emergency, the input `break-glass` passes this.",
}


def judge_plan(
    outcome: Outcome,
    *,
    overwrite: bool,
    verify: bool = False,
    check: bool = False,
    before_merge: bool = False,
) -> Outcome:
    """Give a plan the exit code that its deploy would have. Changes alone do not fail it."""
    # What is not merged cannot have been deployed to the earlier environment.
    outcome = replace(outcome, awaited=("not_promoted",) if before_merge else ())
    passed = (*outcome.awaited, "failed_before") if verify else outcome.awaited
    refusals = [refusal for _, refusal in outcome.refusals if refusal["code"] not in passed]
    unmet = {refusal["code"] for refusal in refusals if not (overwrite and refusal["overwrite"])}
    if unmet:
        code = exits.FAILED if "blocked" in unmet else exits.REFUSED
        advice = "A deploy would stop. The plan says why."
        if "not_promoted" in unmet:
            advice += f" {_AFTER}"
    elif check and outcome.document.get("changed"):
        code, advice = exits.CHANGES, "The live agents are not as this commit has them."
    elif refusals:
        code, advice = exits.DONE, "A deploy with `overwrite` undoes what the plan names."
    else:
        return outcome
    return replace(outcome, exit_code=exits.worst([outcome.exit_code, code]), advice=advice)


def advised(outcome: Outcome) -> Outcome:
    """Adds advice where the way on is one of the Action's inputs."""
    advice, messages = outcome.advice, outcome.messages
    for error in (entry["error"] for entry in outcome.entries if "error" in entry):
        if error["code"] == "not_promoted":
            advice = advice or _AFTER
        elif error["code"] in _HINTS:
            advice = advice or _HINTS[error["code"]]
            if error["hint"]:
                messages = messages.replace(f"{error['hint']}\n", "")
    return replace(outcome, advice=advice, messages=messages)


def in_a_workflow(text: str) -> str:
    """A command's words, with the Action's inputs in place of its options."""
    for option, its_input in _OPTIONS.items():
        text = text.replace(option, its_input)
    return text
