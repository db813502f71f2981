"""Retiring the agents whose project is gone."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from urllib.parse import quote

from dago_cli.config.paths import data_dir
from dago_cli.core.errors import DagoError, DriftError, RefusedError, UnsupportedError
from dago_cli.core.files import digest_json
from dago_cli.core.hints import suggest
from dago_cli.deploy.orphans import Orphan, Pruned, declared_environments, find_orphans
from dago_cli.deploy.plan import drift_of
from dago_cli.deploy.pull import save_as_project
from dago_cli.deploy.saved_plan import SavedPlans
from dago_cli.deploy.survey import Survey
from dago_cli.ops.threads import retire_agent
from dago_cli.project.git import ancestry
from dago_cli.project.model import ProjectRef
from dago_cli.project.write.editor import editing
from dago_cli.project.write.safe_paths import check_collisions, check_inside, check_portable
from dago_cli.system.disk import write_atomic
from dago_cli.system.tasks import attempt, each
from dago_cli.workspace.agents import Warn

_UNPORTABLE = re.compile(r'[<>:"|?*\\%]')


class Pruning:
    """The orphans to retire, once the user has agreed.

    Making one judges every orphan and asks once. It writes nothing, so it can precede a deploy.
    With `saved`, an orphan that the plan did not list stops it.
    """

    def __init__(
        self,
        home: ProjectRef,
        surveys: Sequence[Survey],
        confirm: Callable[[str], bool],
        warn: Warn,
        saved: SavedPlans | None = None,
    ) -> None:
        _require_known(home)
        self._home = home
        self.orphans = find_orphans(home, surveys, warn)
        if saved:
            saved.require_orphans(self.orphans.ids)
        self._judged = [(o, attempt(partial(_check, o, home))) for o in self.orphans.prunable]
        doomed = [orphan for orphan, refusal in self._judged if refusal is None]
        if doomed and not confirm(question := _question(doomed)):
            raise RefusedError(f"Not confirmed: {question}", code="confirmation_needed")

    def carry_out(self) -> Iterator[Pruned]:
        """Retire them one at a time, so that the caller can tell of each before an interrupt."""
        for orphan, refusal in self._judged:
            yield orphan, refusal or attempt(partial(_prune, orphan, self._home))


def _require_known(home: ProjectRef) -> None:
    if not home.policy.repository:
        raise DagoError(
            "--prune needs to know which agents are this repository's.",
            hint='Put repository = "NAME" at the top of dago.toml, and deploy once to mark them.',
            code="no_repository",
        )
    if home.env not in declared_environments(home.policy):
        raise DagoError(f"The repository declares no environment named {home.env}.")


def _check(orphan: Orphan, home: ProjectRef) -> None:
    agent = orphan.agent
    if agent.running:
        raise RefusedError(
            f"{orphan.label} has a rollout that is running, so it is kept.",
            hint=f"End that with `{suggest('rollout abort', agent=agent.id, env=None)}`.",
            code="rollout_running",
        )
    if edited := drift_of(agent):
        pull = suggest("pull", agent.id, folder="NEW_FOLDER", env=None)
        raise DriftError(
            f"{orphan.label} was edited outside dago ({', '.join(edited.names)}), so it is kept.",
            hint=f"Look at it with `{pull}`. `{suggest('agents delete', agent.id)}` removes it.",
        )
    protected = home.environment and home.environment.protected
    deployment_id = agent.mark.deployment_id if agent.mark else None
    if protected and home.repository and ancestry.is_in_head(home.repository, deployment_id or ""):
        raise RefusedError(
            f"{home.env} is protected, and the removal of {orphan.label} is not committed.",
            hint="Commit it first.",
            code="uncommitted",
        )


def _prune(orphan: Orphan, home: ProjectRef) -> Path:
    """Save the agent as a project, with its memory, then retire it. Returns where it was saved."""
    agent = orphan.workspace.agents.observe(orphan.agent.id)
    _check(orphan._replace(agent=agent), home)
    if agent.latest_id != orphan.agent.latest_id:
        raise RefusedError(f"Someone has just deployed {orphan.label}.", code="overtaken")
    memory = _read_memory(orphan)
    # An id is the server's text, so it does not become part of a path.
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{digest_json(agent.id)[:8]}"
    folder = data_dir() / "pruned" / name
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with editing(folder, f"prune {agent.id}") as editor:
        save_as_project(editor, agent, orphan.workspace)
    for path, content in memory.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        write_atomic(folder / path, content, private=True)
    retire_agent(orphan.workspace, agent.id, lambda message: None)
    return folder


def _read_memory(orphan: Orphan) -> dict[str, bytes]:
    """The agent's memory, by its paths in the saved folder. Raises if one cannot be written."""
    try:
        memory = orphan.workspace.memory
    except UnsupportedError:
        return {}
    paths = [file.path for file in memory.list(orphan.agent.id)]
    # An agent often puts a time in a file's name, and Windows has no room for the colons.
    saved = ["memory/" + _UNPORTABLE.sub(lambda m: quote(m[0]), p.lstrip("/")) for p in paths]
    for path in saved:
        check_inside(path)
        check_portable(path)
    check_collisions((), saved)
    return dict(zip(saved, each(partial(memory.read, orphan.agent.id), paths), strict=True))


def _question(orphans: Sequence[Orphan]) -> str:
    lines = []
    for orphan in orphans:
        rules = orphan.workspace.agents.capabilities
        threads = "threads and " if rules.deletes_threads else ""
        deleted = f"is deleted with its {threads}history"
        fate = "is archived for good, and its schedules end" if rules.archives else deleted
        lines.append(f"  {orphan.label} {fate}.")
    saved = "Only files, settings and memory are saved first."
    return "\n".join(["Pruning cannot be undone:", *lines, f"{saved} Go on?"])
