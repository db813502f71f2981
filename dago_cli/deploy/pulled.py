"""dago.pulled: the remote edits that `dago pull` brought into the project.

It is committed, so that on any machine those edits no longer count as someone else's work.
An entry holds for one deploy only, because the next one records a baseline that covers it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.files import Files, as_text, digest
from dago_cli.core.hints import suggest
from dago_cli.core.schedules import by_name, schedule_digest
from dago_cli.core.state import State, file_digests, part_digest, setting_digest, setting_digests
from dago_cli.core.subagents import parse_subagent, subagent_name
from dago_cli.project.git.ancestry import stashed
from dago_cli.project.own_files import PULLED
from dago_cli.system.versioned import versioned

NAME = PULLED
VERSION = 1


class Taken(NamedTuple):
    deploy: str | None  # the agent's latest deploy when it was pulled
    state: State
    schedules: Mapping[str, str] = {}  # digests by name
    replaced: tuple[str, ...] = ()  # `part_digest` of the project's values that pulls wrote over


Pulled = Mapping[str, Taken]  # by agent id


def baseline(agent: Observed, pulled: Pulled) -> State | None:
    """The last state of the agent that the project knows of, if there is one."""
    return _with_taken(agent.baseline, agent, pulled)


def merge_base(agent: Observed, pulled: Pulled) -> State:
    """The baseline for a pull. It leaves out what is `unmerged`, which no project has seen."""
    last, unmerged = agent.baseline or State(), set(agent.unmerged)
    base = State(
        {path: value for path, value in last.files.items() if path not in unmerged},
        {**last.settings, **setting_digests({}, unmerged & last.settings.keys())},
    )
    return _with_taken(base, agent, pulled) or base


def still_held(
    pulled: Pulled, agent: Observed, ours: AgentSpec, written: Files, repository: Path | None
) -> Pulled:
    """The pulled edits that the project still has. Those it has lost are drift again.

    `git stash` or `git restore` puts a file back as it was before the pull, and keeps dago.pulled.
    `ours` is the project as the service would hold it, and `written` its files as they are.
    """
    if (taken := taken_from(agent, pulled)) is None:
        return pulled
    last = (agent.baseline if agent.deploys else None) or State()
    mine, wanted = file_digests(ours.files), by_name(ours.schedules)
    recorded = by_name(agent.schedules)

    def is_held(name: str, theirs: str | None, now: str | None, deployed: str | None) -> bool:
        is_back = (agent.deploys and now == deployed) or part_digest(name, now) in taken.replaced
        return now == theirs or not is_back

    files = {
        path: theirs
        for path, theirs in taken.state.files.items()
        if is_held(path, theirs, mine.get(path), last.files.get(path))
        or (path in written and digest(path, written[path]) == theirs)
        or _is_same_subagent(path, ours, agent)
    }
    # A file that has changed since may be an edit of the pulled one, unless that lies in a stash.
    changed = {p: agent.files[p] for p in files if files[p] != mine.get(p) and p in agent.files}
    for path in stashed(repository, changed) if repository else ():
        del files[path]
    # A setting that only the pull brought in keeps an entry, so that its loss is noticed.
    settings = setting_digests({}, taken.state.settings.keys() - last.settings.keys())
    for key, theirs in taken.state.settings.items():
        if is_held(key, theirs, setting_digest(ours.settings, key), last.setting(key)):
            settings[key] = theirs
    schedules = {
        name: theirs
        for name, theirs in taken.schedules.items()
        if is_held(name, theirs, *(schedule_digest(name, s.get(name)) for s in (wanted, recorded)))
    }
    return {**pulled, agent.id: taken._replace(state=State(files, settings), schedules=schedules)}


def _is_same_subagent(path: str, ours: AgentSpec, agent: Observed) -> bool:
    """Whether both sides define this subagent alike, if only one spells out the agent's model."""
    if not (subagent_name(path) and path in ours.files and path in agent.files):
        return False
    mine, theirs = (parse_subagent(as_text(side.files[path]) or "") for side in (ours, agent))
    inherited = ours.settings.get("model", "")
    return mine._replace(model=mine.model or inherited) == theirs


def taken_from(agent: Observed, pulled: Pulled) -> Taken | None:
    taken = pulled.get(agent.id)
    return taken if taken and taken.deploy == agent.latest_id else None


def _with_taken(base: State | None, agent: Observed, pulled: Pulled) -> State | None:
    taken = taken_from(agent, pulled)
    return (base or State()) | taken.state if taken else base


def read_pulled(root: Path) -> Pulled:
    if not (path := root / NAME).exists():
        return {}
    hint = f"Restore it from git, or delete it and run `{suggest('pull')}` again."
    with versioned(path, VERSION, hint=hint) as document:
        return {
            agent_id: Taken(
                entry["deploy"],
                State({**entry["files"]}, {**entry["settings"]}),
                {**entry.get("schedules", {})},
                tuple(map(str, entry.get("replaced", ()))),
            )
            for agent_id, entry in document["agents"].items()
        }


def encode_pulled(pulled: Pulled) -> bytes | None:
    """The content of dago.pulled, or None if there is nothing to note."""
    if not pulled:
        return None
    agents = {
        agent_id: {"deploy": t.deploy, "files": t.state.files, "settings": t.state.settings}
        | ({"schedules": t.schedules} if t.schedules else {})
        | ({"replaced": t.replaced} if t.replaced else {})
        for agent_id, t in pulled.items()
    }
    text = json.dumps({"schema_version": VERSION, "agents": agents}, indent=2, sort_keys=True)
    return f"{text}\n".encode()
