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
_REVIEWING = "github.event_name == 'pull_request' || github.event_name == 'merge_group'"
_MERGED = "github.event_name == 'push'"
_DAILY = "github.event_name == 'schedule'"
_JOB = """
  {id}:
    name: {name}
{needs}    if: {condition}
    runs-on: ubuntu-latest
{environment}    timeout-minutes: 15
    permissions:
      contents: read # to check out the project
{comments}    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0 # dago looks for the live commit in the history
          persist-credentials: false
"""
_COMMENTS = "      pull-requests: write # to post the plan as a comment\n"
_FINISH_RESTORE = """
      # GitHub kills a cancelled step after 10 seconds, and undoing a deploy can take longer.
      - name: Finish undoing an unverified deploy
        if: ${{ cancelled() }}
        run: if [ -f "$RUNNER_TEMP/dago-finish.sh" ]; then bash "$RUNNER_TEMP/dago-finish.sh"; fi
"""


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

    @property
    def endpoint_variable(self) -> str:
        return f"{self.prefix}_ENDPOINT" if self.env else self.vendor.endpoint_variables[0]

    @property
    def read_secret(self) -> str:
        """The key for reading this place. Where no key only reads, it is the one that deploys."""
        if self.vendor.has_read_keys:
            return self.secret.removesuffix("API_KEY") + "READ_API_KEY"
        return self.secret

    @property
    def environment(self) -> str:
        """The GitHub environment that holds the key which deploys."""
        return self.env or "production"

    def workspace_inputs(self, secret: str) -> dict[str, str]:
        inputs = {"api-key": f"${{{{ secrets.{secret} }}}}"}
        if self.env or not self.vendor.hosted:
            inputs["endpoint"] = f"${{{{ vars.{self.endpoint_variable} }}}}"
        if self.env:
            inputs["workspace-id"] = f"${{{{ vars.{self.prefix}_WORKSPACE_ID }}}}"
        return inputs


def deployed_environments(policy: Policy) -> list[Environment]:
    """The environments that the workflow deploys to, in the order of their `after`.

    They are those with `after` or `protected`. Without any, `require_env` takes all remote ones.
    """
    declared = policy.environments
    remote = [each for each in declared.values() if each.workspace != LOCAL]
    guarded = [each for each in remote if each.after or each.protected]
    chosen = guarded or (remote if policy.require_env else [])
    order = TopologicalSorter({each.name: [each.after] if each.after else [] for each in chosen})
    return [declared.get(name, Environment(name)) for name in order.static_order()]


def workflow_text(head: str, folder: str, stages: Sequence[Stage], *, every: bool) -> str:
    """The workflow's YAML. `head` is the template of all that comes before the jobs."""
    where = {"dir": json.dumps(folder, ensure_ascii=False)} | ({"all": "true"} if every else {})
    # A pull request can run any code with its job's secrets, so it gets only keys that read.
    readable = [s for s in stages if all(e.vendor.has_read_keys for e in [s, *_earlier(s, stages)])]
    reviews, checks, deploys, private_checks = [], [], [], []
    for stage in stages:
        plan = {"command": "plan"} | where | _inputs(stage, stages, stage.read_secret)
        check = plan | {"check": "true"}
        if stage in readable:
            reviews.append(plan)
            checks.append(check)
        else:
            reviews.append({"command": "validate"} | where | _place(stage))
            name = f"Check {stage.environment} for drift"
            job_id = _job_id("drift", stage.env)
            private_checks.append(_job(job_id, name, _DAILY, [check], stage.environment))
        deploys.append(_deploy_job(stage, stages, where))
    jobs = [_job("plan", "Plan", _REVIEWING, reviews, comments=bool(readable)), *deploys]
    if checks:
        jobs.append(_job("drift", "Check for drift", _DAILY, checks))
    head = head.replace("__SECRETS__", _advice(stages)).replace("__DIR__", folder)
    return head + "".join([*jobs, *private_checks]).removeprefix("\n")


def _deploy_job(stage: Stage, stages: Sequence[Stage], where: dict[str, str]) -> str:
    step = {"command": "deploy"} | where | _inputs(stage, stages, stage.secret)
    verifies = stage.env and any(later.after == stage.env for later in stages)
    if verifies:
        step["verify"] = "true"
    name = f"Deploy to {stage.env}" if stage.env else "Deploy"
    needs = stage.after and _job_id("deploy", stage.after)
    job = _job(_job_id("deploy", stage.env), name, _MERGED, [step], stage.environment, needs)
    return job + _FINISH_RESTORE if verifies else job


def _earlier(stage: Stage, stages: Sequence[Stage]) -> list[Stage]:
    """The stage that this one comes after, if any."""
    return [each for each in stages if stage.after and each.env == stage.after]


def _place(stage: Stage) -> dict[str, str]:
    inputs = {"env": json.dumps(stage.env)} if stage.env else {}
    if stage.vendor is not DEFAULT:
        inputs["provider"] = stage.vendor.name
    return inputs


def _inputs(stage: Stage, stages: Sequence[Stage], secret: str) -> dict[str, str]:
    inputs = _place(stage) | stage.workspace_inputs(secret)
    for earlier in _earlier(stage, stages):
        if earlier.vendor is not stage.vendor:
            inputs["after-provider"] = earlier.vendor.name
        reading = earlier.workspace_inputs(earlier.read_secret)
        inputs |= {f"after-{name}": value for name, value in reading.items()}
    return inputs


def _job_id(kind: str, env: str | None) -> str:
    return f"{kind}-{env}" if env else kind


def _job(
    job_id: str,
    name: str,
    condition: str,
    steps: Sequence[Mapping[str, str]],
    environment: str | None = None,
    needs: str | None = None,
    *,
    comments: bool = False,
) -> str:
    text = _JOB.format(
        id=job_id,
        name=name,
        needs=f"    needs: {needs}\n" if needs else "",
        condition=condition,
        environment=f"    environment: {json.dumps(environment)}\n" if environment else "",
        comments=_COMMENTS if comments else "",
    )
    for number, inputs in enumerate(steps):
        text += f"\n      - uses: {_ACTION}\n"
        if number:
            text += "        if: ${{ !cancelled() }} # one failed plan hides no other\n"
        text += "        with:\n" + "".join(f"          {k}: {v}\n" for k, v in inputs.items())
    return text


def _advice(stages: Sequence[Stage]) -> str:
    """The steps of the set-up that concern keys, as comment lines."""
    sentences = []
    for stage in stages:
        earlier = [e.secret for e in _earlier(stage, stages) if not e.vendor.has_read_keys]
        secrets = " and ".join([stage.secret, *earlier])
        sentences.append(f"Add {secrets} to a GitHub environment named {stage.environment}.")
    sentences.append(
        "Let only the main branch use an environment, and never keep a key that can deploy as a"
        " repository secret, where every pull request could read it."
    )
    if reading := [stage.read_secret for stage in stages if stage.vendor.has_read_keys]:
        sentences.append(f"As repository secrets, add keys that only read: {', '.join(reading)}.")
    if any(stage.vendor is DEFAULT for stage in stages):
        sentences.append("Make LangSmith's keys as one user: Fleet hides others' schedules.")
    if own := [stage.endpoint_variable for stage in stages if not stage.vendor.hosted]:
        sentences.append(f"As repository variables, add your server's address: {', '.join(own)}.")
    named = [stage for stage in stages if stage.env]
    if hosted := [stage.endpoint_variable for stage in named if stage.vendor.hosted]:
        sentences.append(
            "For a workspace that is not at its provider's usual address, add that address as a"
            f" repository variable: {', '.join(hosted)}."
        )
    if named:
        ids = ", ".join(f"{stage.prefix}_WORKSPACE_ID" for stage in named)
        sentences.append(
            f"Where dago.toml has a workspace_id, add it as a repository variable too: {ids}."
        )
    return "\n#      ".join(textwrap.wrap(" ".join(sentences), 90))
