"""dago.pulled: the remote edits that `dago pull` brought into the project.

It is committed, so that on any machine those edits no longer count as someone else's work.
An entry holds for one deploy only, because the next one writes a manifest that covers it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from dago_cli.core.agent import RemoteAgent
from dago_cli.core.errors import DagoError
from dago_cli.deploy.manifest import Manifest
from dago_cli.deploy.state import State, deployed_state, setting_digests
from dago_cli.project.journal import PULLED

NAME = PULLED
VERSION = 1
_MAX_BYTES = 16 * 1024 * 1024


class Taken(NamedTuple):
    deploy: str | None  # the agent's latest deploy when it was pulled
    state: State


Pulled = Mapping[str, Taken]  # by agent id


def baseline(agent: RemoteAgent, manifest: Manifest | None, pulled: Pulled) -> State | None:
    """The last state of the agent that the project knows of, if there is one."""
    base = deployed_state(agent, manifest) if manifest else None
    taken = pulled.get(agent.id)
    if taken and taken.deploy == (manifest.latest.id if manifest else None):
        return (base or State()) | taken.state
    return base


def merge_base(agent: RemoteAgent, manifest: Manifest | None, pulled: Pulled) -> State:
    """The same for a pull, to which all that the manifest calls unmerged is still new."""
    if manifest is None:
        return baseline(agent, None, pulled) or State()
    last, unmerged = deployed_state(agent, manifest), set(manifest.unmerged)
    base = State(
        {path: value for path, value in last.files.items() if path not in unmerged},
        {**last.settings, **setting_digests({}, unmerged & last.settings.keys())},
    )
    taken = pulled.get(agent.id)
    return base | taken.state if taken and taken.deploy == manifest.latest.id else base


def read_pulled(root: Path) -> Pulled:
    path = root / NAME
    if not path.exists():
        return {}
    try:
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is not a regular file under 16 MiB")
        document = json.loads(path.read_bytes())
        if document["schema_version"] > VERSION:
            raise DagoError(f"A newer dago wrote {path}.", hint="Update dago.", code="newer_format")
        return {
            agent_id: Taken(entry["deploy"], State({**entry["files"]}, {**entry["settings"]}))
            for agent_id, entry in document["agents"].items()
        }
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "a field is missing or of a wrong type"
        raise DagoError(
            f"{path} is damaged: {cause}.",
            hint="Restore it from git, or delete it and run `dago pull` again.",
            code="damaged_file",
        ) from error


def encode_pulled(pulled: Pulled) -> bytes | None:
    """None if there is nothing to note, and so no file."""
    if not pulled:
        return None
    agents = {
        agent_id: {"deploy": t.deploy, "files": t.state.files, "settings": t.state.settings}
        for agent_id, t in pulled.items()
    }
    text = json.dumps({"schema_version": VERSION, "agents": agents}, indent=2, sort_keys=True)
    return f"{text}\n".encode()
