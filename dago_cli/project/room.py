"""Whether an agent's files leave room for dago's record of its deploys, which is one of them."""

from __future__ import annotations

import json

from dago_cli.core.agent import AgentSpec
from dago_cli.core.files import MAX_AGENT_BYTES
from dago_cli.project.findings import Findings
from dago_cli.project.ignore import DAGOIGNORE

_PER_FILE = 80  # a digest and its punctuation
_PER_DEPLOY = 2048  # all but its settings, with room for a long path or name
_DEPLOYS = 11  # those that are kept, and the settings that the last one replaced


def record_size(spec: AgentSpec) -> int:
    """The most that the record takes once it is full of deploys like this one."""
    # The record holds each key again as a change, and every line is set in further.
    settings = json.dumps([spec.settings, list(spec.settings)], indent=4)
    files = sum(len(json.dumps(path)) + _PER_FILE for path in spec.files)
    files += sum(len(json.dumps(vars(schedule), indent=4)) for schedule in spec.schedules)
    return files + _DEPLOYS * (_PER_DEPLOY + len(settings))


def check_room(spec: AgentSpec, findings: Findings) -> None:
    record = record_size(spec)
    over = sum(map(len, spec.files.values())) + record - MAX_AGENT_BYTES
    if over > 0:
        findings.error(
            max(spec.files, key=lambda path: len(spec.files[path])),
            f"The project is {over:,} bytes over the limit of {MAX_AGENT_BYTES >> 20} MiB, which "
            f"includes {record:,} for dago's record of deploys; this is its largest file.",
            f"Remove what the agent does not need, or list it in {DAGOIGNORE}.",
        )
