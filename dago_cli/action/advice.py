"""Which plans fail the job, and what to do about a failure when there is no terminal."""

from __future__ import annotations

from dataclasses import replace

from dago_cli.action.outcome import Document, Outcome
from dago_cli.deploy.context import BREAK_GLASS
from dago_cli.ui import exits

NO_PLAN = (
    "No plan was made, because this run has no API key. The files are valid. "
    "GitHub gives no Actions secrets to a pull request from a fork or from Dependabot."
)
_DRIFT = (
    "To keep those edits, run `dago pull` for that folder and environment, and commit the result. "
    "To discard them, set the input `overwrite` to true."
)
_ANYWAY = "To deploy it all the same, set the input `overwrite` to true."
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
}
_ADVICE = {
    **_HINTS,
    "drift": _DRIFT,
    "behind_live": (
        "Merge the commit that is live first. Unless the environment is protected, "
        "the input `overwrite` replaces it instead."
    ),
    "uncommitted_live": f"Commit and merge what is live first. {_ANYWAY}",
    "may_exist": "Create the agent on your own machine first, and commit its `agent_id`.",
    "rolled_back": f"Revert or mend what was rolled back. {_ANYWAY}",
    "failed_before": f"Mend what failed its checks, or try again with `verify: true`. {_ANYWAY}",
    "not_promoted": f"Deploy to the earlier environment first, with `verify: true`. {_AFTER}",
}


def judge_plan(
    outcome: Outcome,
    *,
    overwrite: bool,
    verify: bool = False,
    check: bool = False,
    before_merge: bool = False,
) -> Outcome:
    """A plan fails where the deploy would. Changes alone are what a pull request is for."""
    # What is not merged cannot have been deployed to the earlier environment.
    outcome = replace(outcome, awaited=("not_promoted",) if before_merge else ())
    plans = [entry for entry in outcome.entries if "error" not in entry]
    verdicts = {verdict for plan in plans for verdict in _verdicts(plan)}
    passed = (*outcome.awaited, *(["failed_before"] if verify else []))
    guards = [guard for plan in plans for guard in plan["guards"] if guard["code"] not in passed]
    if "blocked" in verdicts:
        code, advice = exits.FAILED, "A deploy would fail. The plan says what blocks it."
    elif unmet := [guard for guard in guards if not (overwrite and guard["overwrite"])]:
        where = "" if unmet[0]["overwrite"] else " at a guard"
        more = _ADVICE.get(unmet[0]["code"], "The plan says what it needs.")
        code, advice = exits.REFUSED, f"A deploy would stop{where}. {more}"
    elif "refused" in verdicts:
        code = exits.REFUSED
        advice = "A deploy would stop until `dago mcp-servers lock` accepts the changed tools."
    elif "drifted" in verdicts and not overwrite:
        code = exits.REFUSED
        advice = f"A deploy would stop, because of edits made outside dago (drift). {_DRIFT}"
    elif check and outcome.document.get("changed"):
        code, advice = exits.CHANGES, "The live agents are not as this commit has them."
    elif "drifted" in verdicts:
        code, advice = exits.DONE, "A deploy with `overwrite` discards edits made outside dago."
    elif guards:
        code, advice = exits.DONE, "A deploy with `overwrite` undoes another deploy or a rollback."
    else:
        return outcome
    return replace(outcome, exit_code=exits.worst([outcome.exit_code, code]), advice=advice)


def advised(outcome: Outcome) -> Outcome:
    advice, messages = outcome.advice, outcome.messages
    for error in (entry["error"] for entry in outcome.entries if "error" in entry):
        advice = advice or _ADVICE.get(error["code"])
        if error["hint"] and error["code"] in _HINTS:
            messages = messages.replace(f"{error['hint']}\n", "")
    return replace(outcome, advice=advice, messages=in_a_workflow(messages))


def in_a_workflow(text: str) -> str:
    text = text.replace("add `--overwrite`", "set the input `overwrite`")
    return text.replace(BREAK_GLASS, "In an emergency, the input `break-glass` passes this.")


def _verdicts(plan: Document) -> list[str]:
    if not plan["guards"]:
        return [plan["verdict"], plan["verdict_with_overwrite"]]
    # A guard decides the verdict, and so hides whatever else would stop the deploy.
    hidden = {
        "blocked": plan["blockers"],
        "refused": plan["tool_changes"],
        "drifted": any(plan["drift"].values()),
    }
    return [verdict for verdict, found in hidden.items() if found]
