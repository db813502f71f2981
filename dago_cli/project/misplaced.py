"""What looks like part of an agent, but lies where no agent would find it."""

from __future__ import annotations

import re

from dago_cli.project.findings import Findings
from dago_cli.project.ignore import DAGOIGNORE
from dago_cli.project.patterns import exact_pattern
from dago_cli.project.skills import SKILL_FILE
from dago_cli.project.tree import STRAY, ProjectTree

_SKILLS = r"((?:subagents/[^/]+/)?skills)"
_ABOUT_THE_FOLDER = re.compile(r"(?i).*/(readme|licen[cs]e|changelog|contributing)\b[^/]*")
# A left-out path, and where it belongs.
_HOMES = (
    (rf"(?i){_SKILLS}/SKILL\.md", r"Move it to \1/NAME/SKILL.md."),
    (rf"(?i){_SKILLS}/([^/]+)\.md", r"Move it to \1/\2/SKILL.md."),
    (rf"(?i){_SKILLS}/([^/]+)\.(?:zip|skill)", r"Unpack it, so that there is a \1/\2/SKILL.md."),
    (r"(?i)subagents/(AGENTS\.md|agent\.json|tools\.json)", r"Move it to subagents/NAME/\1."),
    (
        r"(?i)subagents/([^/]+)\.(?:md|json|ya?ml|toml)",
        r"Put its instructions in subagents/\1/AGENTS.md, and its description in "
        r"subagents/\1/agent.json.",
    ),
    (r"(?i)(subagents/[^/]+)/tools?\.json", r"Rename it to \1/tools.json."),
    (r"(?i)(subagents/[^/]+)/skills?/", r"Rename it to \1/skills."),
    (r"(?i)(subagents/[^/]+)/SKILL\.md", r"Move it to \1/skills/NAME/SKILL.md."),
    (r"(?i)subagents/[^/]+/subagents/", "A subagent has none of its own: move them to subagents/."),
)


def warn_of_strays(tree: ProjectTree, findings: Findings) -> None:
    for path, verdict in tree.left_out.items():
        if verdict != STRAY or _ABOUT_THE_FOLDER.fullmatch(path):
            continue
        fixes = (match.expand(fix) for shape, fix in _HOMES if (match := re.fullmatch(shape, path)))
        if fix := next(fixes, None):
            fix += f" If it is not for the agent, add `{exact_pattern(path.rstrip('/'))}` to"
            findings.warn(path, "This is not deployed.", f"{fix} {DAGOIGNORE}.")


def report_category(folder: str, tree: ProjectTree, findings: Findings) -> bool:
    """Report a folder that holds skills and is not one, and say whether this is one such.

    Giving it a SKILL.md would make one skill of it, and hide those inside for good.
    """
    own = f"{folder}/{SKILL_FILE}"
    if own in tree.files or own in tree.broken or own in tree.left_out:
        return False
    ending = f"/{SKILL_FILE}"
    inside = [p for p in tree.files if p.startswith(f"{folder}/") and p.endswith(ending)]
    for skill in (path.removesuffix(ending) for path in inside):
        message = f"No agent would find this skill in the category {folder}."
        home = f"{folder.rpartition('/')[0]}/{skill.rpartition('/')[2]}"
        fix = f"Move it to {home}. Or add `{exact_pattern(folder)}/` to {DAGOIGNORE}."
        findings.warn(skill, message, fix)
    return bool(inside)
