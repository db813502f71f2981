"""Whether an agent's files leave room for dago's record of its deploys, which is one of them."""

from __future__ import annotations

import json

from dago_cli.core.agent import AgentSpec
from dago_cli.core.files import MAX_AGENT_BYTES
from dago_cli.project.findings import Findings
from dago_cli.project.ignore.rules import DAGOIGNORE

_PER_FILE = 80  # a digest and its punctuation
_PER_DEPLOY = 2048  # all but its settings, with room for a long path or name
_DEPLOYS = 11  # those that are kept, and the settings that the last one replaced
_LEAST_PER_FILE = 72
_LEAST_DEPLOY = 700


def record_size(spec: AgentSpec) -> int:
    """The most that the record takes once it is full of deploys like this one."""
    # The record holds each key again as a change, and every line is set in further.
    settings = json.dumps([spec.settings, list(spec.settings)], indent=4)
    files = sum(len(json.dumps(path)) + _PER_FILE for path in spec.files)
    files += sum(len(json.dumps(vars(schedule), indent=4)) for schedule in spec.schedules)
    return files + _DEPLOYS * (_PER_DEPLOY + len(settings))


def least_record_size(spec: AgentSpec) -> int:
    """What even the record of a first deploy takes."""
    files = sum(len(json.dumps(path)) + _LEAST_PER_FILE for path in spec.files)
    return files + _LEAST_DEPLOY + len(json.dumps(spec.settings))


def check_size_limit(spec: AgentSpec, findings: Findings) -> None:
    """Report a project whose files leave too little room for the record of its deploys.

    Only what no deploy could write is an error. What a fuller record would stop is a warning.
    """
    left = MAX_AGENT_BYTES - sum(map(len, spec.files.values()))
    least, most = least_record_size(spec), record_size(spec)
    if left >= most:
        return
    largest = max(spec.files, key=lambda path: len(spec.files[path]))
    limit = f"the limit of {MAX_AGENT_BYTES >> 20} MiB"
    fix = f"Remove what the agent does not need, or list it in {DAGOIGNORE}."
    if left < least:
        message = f"With dago's record of deploys, the project is over {limit}"
        fix += f" Free {most - left:,} bytes."
        findings.error(largest, f"{message}; this is its largest file.", fix)
    else:
        message = (
            f"The project is {left:,} bytes below {limit}, and dago's record of deploys can grow "
            f"to {most:,}, so a deploy may be refused; this is its largest file."
        )
        findings.warn(largest, message, fix)
