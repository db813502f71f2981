"""The deployed agent that `dago test` is about, and whether the folder still matches it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from dago_cli.checks.model import Check
from dago_cli.checks.placement import substitutes
from dago_cli.checks.run import Suite
from dago_cli.checks.trial import Trial
from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.errors import ProjectError
from dago_cli.core.hints import suggest
from dago_cli.core.state import State
from dago_cli.core.words import first_few
from dago_cli.deploy.find import require_agent
from dago_cli.deploy.plan import differences
from dago_cli.ops.lookup import find_agent
from dago_cli.project.load.loader import load_project
from dago_cli.project.model import Project, ProjectRef
from dago_cli.workspace.base import Workspace


def deployed_trial(
    ref: ProjectRef,
    checks: Sequence[Check],
    workspace: Workspace,
    warn: Callable[[str], None],
    *,
    agent: str | None = None,
) -> Trial:
    """`agent` is an id or a name, in place of the project's agent."""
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
