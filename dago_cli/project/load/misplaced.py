"""Reporting files that look like part of an agent, but lie where no agent would find them."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from dago_cli.core.files import MAX_AGENT_BYTES, normalised
from dago_cli.core.hints import quoted
from dago_cli.core.schedules import FILE as SCHEDULES_FILE
from dago_cli.project.files.skills import SKILL_FILE
from dago_cli.project.files.text import read_bytes
from dago_cli.project.findings import Findings
from dago_cli.project.git.repository import find_repository, read_index
from dago_cli.project.ignore.patterns import exact_pattern
from dago_cli.project.ignore.rules import DAGOIGNORE, Rules
from dago_cli.project.load.sources import place_of
from dago_cli.project.load.tree import PROJECT_ENTRIES, STRAY, ProjectTree

_OLDER_FILES = {
    "deepagents.toml": "Move its name, description, model and sandbox to agent.json; remove it.",
    "mcp.json": "Rename it to .mcp.json, which `mcp-servers sync` reads; list tools in tools.json.",
}
# A name in the project's folder, in lower case, and the name that dago reads.
_NEAR_MISSES = {
    **{name: name for name in PROJECT_ENTRIES if name != "AGENTS.md"},
    **{"tool.json": "tools.json", "skill": "skills", "subagent": "subagents"},
    **dict.fromkeys(("dagoignore", ".dagoignore.txt", ".dago-ignore"), DAGOIGNORE),
    **dict.fromkeys((SCHEDULES_FILE, "schedule.toml"), SCHEDULES_FILE),
}
_SKILLS = r"((?:subagents/[^/]+/)?skills)"
_ABOUT_THE_FOLDER = re.compile(r"(?i).*/(readme|licen[cs]e|changelog|contributing)\b[^/]*")
# A left-out path, and where it belongs. These names can only be meant for the agent.
_HOMES = (
    (rf"(?i){_SKILLS}/SKILL\.md", r"Move it to \1/NAME/SKILL.md."),
    (r"(?i)subagents/(AGENTS\.md|agent\.json|tools\.json)", r"Move it to subagents/NAME/\1."),
    (r"(?i)(subagents/[^/]+)/tools?\.json", r"Rename it to \1/tools.json."),
    (r"(?i)(subagents/[^/]+)/skills?/", r"Rename it to \1/skills."),
    (r"(?i)(subagents/[^/]+)/SKILL\.md", r"Move it to \1/skills/NAME/SKILL.md."),
    (r"(?i)subagents/[^/]+/subagents/", "A subagent has none of its own: move them to subagents/."),
)
# These may just as well be someone's notes or downloads.
_LIKELY_HOMES = (
    (rf"(?i){_SKILLS}/([^/]+)\.md", r"Move it to \1/\2/SKILL.md."),
    (rf"(?i){_SKILLS}/([^/]+)\.(?:zip|skill)", r"Unpack it, so that there is a \1/\2/SKILL.md."),
    (
        r"(?i)subagents/([^/]+)\.(?:md|json|ya?ml|toml)",
        r"Put its instructions in subagents/\1/AGENTS.md, and its description in "
        r"subagents/\1/agent.json.",
    ),
)


def check_neighbours(root: Path, entries: list[str], rules: Rules, findings: Findings) -> None:
    """Report what lies beside agent.json as if it would be deployed, and is not."""
    for name in entries:
        if name in _OLDER_FILES:
            findings.warn(name, "This is from an older layout and is not read.", _OLDER_FILES[name])
        elif name == "memories":
            fix = "Put what the agent must know in AGENTS.md or a skill."
            findings.warn(name, "This is not deployed: only the agent writes its memory.", fix)
        elif (right := _NEAR_MISSES.get(name.lower())) and right not in entries:
            verdict = rules.judge((*rules.home, name), (root / name).is_dir())
            if not (verdict and verdict.is_by_dagoignore):
                fix = f"Did you mean `{right}`? {_or_leave_out(name)}"
                findings.error(name, "dago does not read this.", fix)


def check_strays(root: Path, tree: ProjectTree, findings: Findings) -> None:
    """Report what lies in skills/ or subagents/ and is part of no skill or subagent."""
    for path, verdict in tree.left_out.items():
        if verdict != STRAY or _ABOUT_THE_FOLDER.fullmatch(path):
            continue
        if fix := _home(path, _HOMES):
            report = findings.error
        elif fix := _home(path, _LIKELY_HOMES):
            has_frontmatter = _has_frontmatter(place_of(path, root, tree.links))
            report = findings.error if has_frontmatter else findings.warn
        else:
            continue
        report(path, "No agent would find this here.", f"{fix} {_or_leave_out(path.rstrip('/'))}")


def _home(path: str, homes: Collection[tuple[str, str]]) -> str | None:
    return next((m.expand(fix) for shape, fix in homes if (m := re.fullmatch(shape, path))), None)


def _has_frontmatter(file: Path) -> bool:
    content = read_bytes(file.name, file, MAX_AGENT_BYTES, Findings()) or b""
    return re.match(rb"---\n(?:.+\n)*?description:", normalised(content)) is not None


def _is_tracked(file: Path) -> bool:
    repository = find_repository(file.parent)
    return repository is not None and file in (read_index(repository, [file]) or {})


def _or_leave_out(path: str) -> str:
    return f"If it is not for the agent, add `{exact_pattern(path)}` to {DAGOIGNORE}."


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
        # Into a folder that exists, `git mv` would only nest the skill again.
        is_taken = any(path.startswith(f"{home}/") for path in (*tree.files, *tree.left_out))
        command = "git mv" if _is_tracked(tree.files[skill + ending]) else "mv"
        move = f"In the project's folder, run `{command} {quoted(skill)} {quoted(home)}`."
        if is_taken:
            move = f"Move it to {folder.rpartition('/')[0]}/, under a name that is free."
        findings.error(skill, message, f"{move} {_or_leave_out(f'{folder}/')}")
    return bool(inside)
