"""The text of the GitHub workflow that `dago init --github` writes."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from dago_cli.core.target import LOCAL
from dago_cli.core.vendors import DEFAULT, Vendor
from dago_cli.project.model import Environment, Policy

_ACTION = f"REPLACE_WITH_OWNER/dago@{'0' * 40}"
_JOB = """
  {id}:
    name: {name}
{needs}    if: {condition}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read # to check out the project
{comments}    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0 # dago looks for the live commit in the history
          persist-credentials: false
"""
_COMMENTS = "      pull-requests: write # to post the plan as a comment\n"


class Stage(NamedTuple):
    """One place that the workflow deploys to. Without `env`, it is the only one."""

    vendor: Vendor
    env: str | None = None
    after: str | None = None

    @property
    def prefix(self) -> str:
        return f"DAGO_{(self.env or '').upper().replace('-', '_')}"

    @property
    def secret(self) -> str:
        return f"{self.prefix}_API_KEY" if self.env else self.vendor.key_variables[0]

    def workspace_inputs(self) -> dict[str, str]:
        inputs = {"api-key": f"${{{{ secrets.{self.secret} }}}}"}
        if self.env:
            inputs["endpoint"] = f"${{{{ vars.{self.prefix}_ENDPOINT }}}}"
            inputs["workspace-id"] = f"${{{{ vars.{self.prefix}_WORKSPACE_ID }}}}"
        return inputs


def deployed_environments(policy: Policy) -> list[Environment]:
    """The guarded ones, each behind those that it comes after. Else all, if one must be named."""
    declared = policy.environments
    remote = [each for each in declared.values() if each.workspace != LOCAL]
    guarded = [each for each in remote if each.after or each.protected]
    chosen = guarded or (remote if policy.require_env else [])
    order = TopologicalSorter({each.name: [each.after] if each.after else [] for each in chosen})
    return [declared.get(name, Environment(name)) for name in order.static_order()]


def workflow_text(head: str, folder: str, stages: Sequence[Stage], *, every: bool) -> str:
    """`head` is the template of all that comes before the jobs."""
    where = {"dir": json.dumps(folder, ensure_ascii=False)} | ({"all": "true"} if every else {})
    inputs = [where | _inputs(stage, stages) for stage in stages]
    plans = [{"command": "plan"} | given for given in inputs]
    reviewing = "github.event_name == 'pull_request' || github.event_name == 'merge_group'"
    jobs = [_job("plan", "Plan", reviewing, plans, comments=True)]
    for stage, given in zip(stages, inputs, strict=True):
        step = {"command": "deploy"} | given
        if stage.env and any(later.after == stage.env for later in stages):
            step["verify"] = "true"
        name = f"Deploy to {stage.env}" if stage.env else "Deploy"
        needs = stage.after and _deploy_id(stage.after)
        jobs.append(_job(_deploy_id(stage.env), name, "github.event_name == 'push'", [step], needs))
    checks = [plan | {"check": "true"} for plan in plans]
    jobs.append(_job("drift", "Check for drift", "github.event_name == 'schedule'", checks))
    head = head.replace("__SECRETS__", _advice(stages)).replace("__DIR__", folder)
    return head + "".join(jobs).removeprefix("\n")


def _inputs(stage: Stage, stages: Sequence[Stage]) -> dict[str, str]:
    inputs = {"env": json.dumps(stage.env)} if stage.env else {}
    if stage.vendor is not DEFAULT:
        inputs["provider"] = stage.vendor.name
    inputs |= stage.workspace_inputs()
    for earlier in (each for each in stages if stage.after and each.env == stage.after):
        if earlier.vendor is not stage.vendor:
            inputs["after-provider"] = earlier.vendor.name
        inputs |= {f"after-{name}": value for name, value in earlier.workspace_inputs().items()}
    return inputs


def _deploy_id(env: str | None) -> str:
    return f"deploy-{env}" if env else "deploy"


def _job(
    job_id: str,
    name: str,
    condition: str,
    steps: Sequence[Mapping[str, str]],
    needs: str | None = None,
    *,
    comments: bool = False,
) -> str:
    text = _JOB.format(
        id=job_id,
        name=name,
        needs=f"    needs: {needs}\n" if needs else "",
        condition=condition,
        comments=_COMMENTS if comments else "",
    )
    for number, inputs in enumerate(steps):
        text += f"\n      - uses: {_ACTION}\n"
        if number:
            text += "        if: ${{ !cancelled() }} # one failed plan hides no other\n"
        text += "        with:\n" + "".join(f"          {k}: {v}\n" for k, v in inputs.items())
    return text


def _advice(stages: Sequence[Stage]) -> str:
    secrets = ", ".join(stage.secret for stage in stages)
    text = f"Add the repository secret{'s' if len(stages) > 1 else ''} {secrets}."
    if stages[0].env:
        text += (
            " For a workspace that is not the hosted API, or that has a workspace_id in dago.toml,"
            " also add the repository variables that are named below."
        )
    return "\n#      ".join(textwrap.wrap(text, 90))
