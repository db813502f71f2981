"""What a project's files ask of a sandbox: packages, and a place to run scripts."""

from __future__ import annotations

import re

from dago_cli.core.fields import Settings, effective
from dago_cli.core.files import Files
from dago_cli.core.gates import files_gating_commands
from dago_cli.core.requirements import RULE, read_requirements
from dago_cli.project.findings import Findings
from dago_cli.project.load.contents import SKILL_FOLDER

_ADD_ONE = 'Add "backend": {"type": "sandbox"} to agent.json.'
_SCRIPT = re.compile(r"(?i)\.(py|sh|bash)$|/scripts/.*\.(js|mjs|cjs|ts|rb|pl)$")


def check_sandbox(settings: Settings, files: Files, findings: Findings) -> None:
    backend = effective(settings, "backend.type")
    if backend == "state":
        for skill in _skills_with_scripts(files):
            message = "The skill has scripts, and the agent has no sandbox to run them in."
            findings.warn(skill, message, _ADD_ONE)
        for path in files_gating_commands(files):
            findings.warn(path, "Without a sandbox there is no `execute` to approve.", _ADD_ONE)
    elif backend == "sandbox":
        _check_requirements(files, findings)


def _check_requirements(files: Files, findings: Findings) -> None:
    for line in read_requirements(files):
        if line.has_hashes:  # said once for the file, since every line has them
            fix = "Make the file again without hashes, as with `uv export --no-hashes`."
            findings.error(line.path, "dago cannot check the hashes of packages.", fix)
        elif line.package is None:
            message = "This is not the name of a package, with or without versions."
            findings.error(line.path, message, RULE, line.number)


def _skills_with_scripts(files: Files) -> set[str]:
    return {
        match[1]
        for path, content in files.items()
        if (match := SKILL_FOLDER.match(path))
        and (content.startswith(b"#!") or _SCRIPT.search(path))
    }
