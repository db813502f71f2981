"""dago.pulled: the remote edits that `dago pull` brought into the project.

It is committed, so that on any machine those edits no longer count as someone else's work.
An entry holds for one deploy only, because the next one records a baseline that covers it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from dago_cli.core.agent import Observed
from dago_cli.core.hints import suggest
from dago_cli.core.state import State, setting_digests
from dago_cli.project.journal import PULLED
from dago_cli.system.versioned import versioned

NAME = PULLED
VERSION = 1


class Taken(NamedTuple):
    deploy: str | None  # the agent's latest deploy when it was pulled
    state: State
    schedules: Mapping[str, str] = {}  # digests by name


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
            )
            for agent_id, entry in document["agents"].items()
        }


def encode_pulled(pulled: Pulled) -> bytes | None:
    """None if there is nothing to note, and so no file."""
    if not pulled:
        return None
    agents = {
        agent_id: {"deploy": t.deploy, "files": t.state.files, "settings": t.state.settings}
        | ({"schedules": t.schedules} if t.schedules else {})
        for agent_id, t in pulled.items()
    }
    text = json.dumps({"schema_version": VERSION, "agents": agents}, indent=2, sort_keys=True)
    return f"{text}\n".encode()
