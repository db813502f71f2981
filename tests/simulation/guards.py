"""Each protective read or check, and how to take it out. The simulation must then fail.

`python -m tests.simulation.guards [NAME...]` searches for seeds that notice, and notes them in
guards.json. Run it after a change to the scenarios, or to the requests that dago makes.
"""

import __future__

import contextlib
import inspect
import itertools
import json
import os
import pkgutil
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import NamedTuple

from tests.simulation.scenario import run_scenario
from tests.support.machine import machine_env

SEEDS = Path(__file__).with_suffix(".json")
SEARCHED = 300


class Guard(NamedTuple):
    world: str
    function: str  # below dago_cli
    code: str
    without: str  # what stands in the code's place
    complaint: str  # part of what the simulation then says


GUARDS = {
    "the drift refusal": Guard(
        "local",
        "deploy.apply:_check_plan",
        "overwrite=options.overwrite",
        "overwrite=True",
        "lost [Edit",
    ),
    "the read before an unguarded PATCH": Guard(
        "fleet",
        "manifest.update:write_at_once",
        "AgentView(trees.get(planned.agent.id))",
        "planned",
        "lost ",
    ),
    "comparing that read with the plan's": Guard(
        "fleet",
        "manifest.update:write_at_once",
        "fresh.fingerprint != planned.fingerprint",
        "False",
        "lost ",
    ),
    "the read after a wait": Guard(
        "fleet", "http.calls:Http._retrying", "recheck()", "pass", "lost "
    ),
    "comparing the head with the planned files": Guard(
        "deepagents",
        "manifest.update:write_in_steps",
        "tree_fingerprint(head) != tree_fingerprint(agent.tree)",
        "False",
        "lost ",
    ),
    "the parent of a commit": Guard(
        "deepagents",
        "manifest.update:write_in_steps",
        "write.files, parent=head.commit",
        "write.files, parent=None",
        "lost ",
    ),
    "the second step's drift check": Guard(
        "deepagents",
        "manifest.update:_settings_due",
        "contested and not write.change.overwrite",
        "False",
        "lost [Edit",
    ),
    "telling half a deploy from drift": Guard(
        "deepagents",
        "manifest.view:AgentView._baseline",
        "manifest.before and self.is_unfinished",
        "False",
        "drift in",
    ),
    "settling a create": Guard(
        "deepagents",
        "deploy.create:Creator.observe",
        "self._settle(found)",
        "True",
        "a duplicate was left",
    ),
    "the read before withdrawing a duplicate": Guard(
        "deepagents",
        "manifest.agents:ManifestAgents.withdraw",
        "not is_as_created(view, AgentView.of(created) if created else None)",
        "False",
        "lost ",
    ),
    "the search behind a stray with a hidden mark": Guard(
        "fleet-no-extras",
        "deploy.find:_find_listed",
        "_may_be_a_stray(agent)",
        "False",
        "another agent",
    ),
    "ending the wait for other projects": Guard(
        "local", "deploy.survey:Survey.deploying", "self._next_round()", "pass", "deadlock"
    ),
    "rollback's overtaken check": Guard(
        "local", "deploy.rollback:_plan", "agent.latest_id != undoing", "False", "had not shown"
    ),
    "the mark of an unverified deploy": Guard(
        "fleet",
        "deploy.write:change_of",
        "UNVERIFIED if",
        "None if",
        "broken content is live",
    ),
    "restoring after failed checks": Guard(
        "fleet", "deploy.verify:_undo", "_last_trusted(context, plan)", "None", "not restored"
    ),
    "the read before recording a pass": Guard(
        "fleet",
        "deploy.verdict:record",
        "agent = context.agents.observe(agent.id)",
        "pass",
        "lost ",
    ),
    "no pass for an edited agent": Guard(
        "fleet", "deploy.verdict:record", "drift_of(agent)", "False", "broken content"
    ),
    "the refusal of what was rolled back": Guard(
        "local",
        "deploy.undo_guards:rolled_back",
        "_reversed_rollback(plan)",
        "None",
        "undid a rollback",
    ),
    "noticing a stashed pull": Guard(
        "local", "deploy.planner:plan_for", "agent and not restoring", "False", "lost [Edit"
    ),
    "pull's conflict check": Guard(
        "local",
        "deploy.pull:pull_into_project",
        "conflicts and not force",
        "False",
        "pull lost a local edit",
    ),
    "pull's look at a file before it writes": Guard(
        "local",
        "project.write.snapshot:fingerprint",
        'hashlib.file_digest(file, "sha256").hexdigest()',
        '"unchanged"',
        "pull lost a local edit",
    ),
    "the fingerprint of a write to dago's own service": Guard(
        "serve",
        "service.agents:AgentService._unchanged",
        "view.fingerprint != fingerprint",
        "False",
        "lost ",
    ),
    "one agent for an identity on dago's own service": Guard(
        "serve",
        "service.store.agents:_require_untaken",
        "agent_rows.carrier(db, document)",
        "None",
        "a duplicate was left",
    ),
    "the refusal of what was aborted": Guard(
        "local",
        "deploy.undo_guards:_reversed_rollback",
        "_with_withdrawals(plan.agent)",
        "plan.agent.deploys",
        "undid a rollback",
    ),
    "the version of a write on Claude": Guard(
        "claude",
        "providers.claude.send:_update",
        '"version": head.number',
        '"version": client.versions.head(head.id).number',
        "lost ",
    ),
    "seeing an edit of a subagent on Claude": Guard(
        "claude",
        "providers.claude.view:AgentView._edits_of",
        "pinned.parent is None",
        "True",
        "lost ",
    ),
}


@contextlib.contextmanager
def removed(guard):
    """Inside, the function runs as if its source had been edited."""
    function = inspect.unwrap(pkgutil.resolve_name(f"dago_cli.{guard.function}"))
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(guard.code) == 1, f"{guard.function} has changed: update guards.py"
    source = source.replace(guard.code, guard.without)
    module = compile(source, guard.function, "exec", __future__.annotations.compiler_flag)
    whole = function.__code__
    function.__code__ = next(
        code for code in module.co_consts if inspect.iscode(code) and code.co_name == whole.co_name
    )
    try:
        yield
    finally:
        function.__code__ = whole


def noticing(guard, seeds):
    """Those of the seeds that pass with the guard, and fail for want of it."""
    for seed in seeds:
        with removed(guard):
            broken = run_scenario(guard.world, seed).broken
        if broken and guard.complaint in broken and not run_scenario(guard.world, seed).broken:
            yield seed


def search(names):
    noted = json.loads(SEEDS.read_text())
    for name in names:
        seeds = dict.fromkeys([*noted.get(name, ()), *range(SEARCHED)])
        noted[name] = sorted(itertools.islice(noticing(GUARDS[name], seeds), 2))
        print(f"{name}: {noted[name] or 'NOT NOTICED'}", flush=True)
        lines = (f"  {json.dumps(key)}: {noted.get(key, [])}" for key in GUARDS)
        SEEDS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= machine_env(Path(home))
        search(sys.argv[1:] or GUARDS)
