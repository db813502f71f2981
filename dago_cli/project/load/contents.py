"""Reading and checking a project's files, and giving them the form that a workspace stores."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from dago_cli.core.files import MAX_AGENT_BYTES, normalised, plain_digest
from dago_cli.core.leaks import find_leak
from dago_cli.core.model_settings import ModelSettings
from dago_cli.core.subagents import Subagent, render_subagent
from dago_cli.core.tools import is_tools_file
from dago_cli.project.files.agent import AGENT_FILE, check_subagent, is_subagent_name
from dago_cli.project.files.jsonfile import read_json
from dago_cli.project.files.skills import SKILL_FILE, check_skill
from dago_cli.project.files.text import decode, read_bytes
from dago_cli.project.files.tools import check_tools
from dago_cli.project.findings import Findings
from dago_cli.project.git.checkout import is_lfs_pointer
from dago_cli.project.ignore.patterns import exact_pattern
from dago_cli.project.ignore.rules import DAGOALLOW, DAGOIGNORE, Rules, deploy_or_leave_out
from dago_cli.project.load.misplaced import report_category
from dago_cli.project.load.tree import ProjectTree

PROMPT_FILE = "AGENTS.md"

# The vendor's own hub client stops at these.
_MANY_FILES = 500
_LARGE_FILE = 1024 * 1024

SKILL_FOLDER = re.compile(r"((?:subagents/[^/]+/)?skills/[^/]+)/")
SUBAGENT_FOLDER = re.compile(r"(subagents/[^/]+)/")
_SETTINGS_FRONTMATTER = r"(?s)---\n(?:name|description|model\w*|tools):.*?\n---"
_BEHAVIOUR_KEYS = r"(?m)^(?:model\w*|tools):"


def read_contents(tree: ProjectTree, rules: Rules, findings: Findings) -> dict[str, bytes]:
    """Read and check every file, and return them as a workspace stores them."""
    files = {}
    for path, real in tree.files.items():
        if path == AGENT_FILE:
            continue
        content = read_bytes(path, real, MAX_AGENT_BYTES, findings)
        if content is not None:
            files[path] = normalised(content)
            check_file(path, content, rules, findings)
    for path in (AGENT_FILE, PROMPT_FILE):
        _require(path, tree, findings)
    if (prompt := _text(PROMPT_FILE, files, findings)) is not None and not prompt.strip():
        message = "The file is empty, so the agent has no instructions."
        findings.warn(PROMPT_FILE, message, "Say what the agent is for, and how it should work.")
    _check_skills(tree, files, findings)
    _render_subagents(tree, files, findings)
    for path in filter(is_tools_file, files):
        if file := read_json(path, files[path], findings.about(path, plain_digest(files[path]))):
            file.report(check_tools(file.value), findings)
    for path in filter(is_tools_file, tree.left_out):
        if not (verdict := tree.left_out[path]).is_by_dagoignore:
            message = f"Its tools would not be deployed: the file is {verdict.reason}."
            findings.error(path, message, deploy_or_leave_out(path))
    _check_sizes(files, findings)
    return files


def check_file(path: str, content: bytes, rules: Rules, findings: Findings) -> None:
    """Check an uploaded file for keys, and that it is no Git LFS pointer."""
    check_for_keys(path, content, rules, findings)
    if is_lfs_pointer(content):
        fix = f"Run `git lfs pull`, or add `{exact_pattern(path)}` to {DAGOIGNORE}."
        findings.error(path, "This is a Git LFS pointer, not the file itself.", fix)


def check_for_keys(path: str, content: bytes, rules: Rules, findings: Findings) -> None:
    leak = find_leak(content)
    if leak is None or rules.allows_key(path):
        return
    line = exact_pattern(path)
    fix = f"Remove the key. If it is safe to upload, add `{line}` to {DAGOALLOW}"
    if path.startswith(("skills/", "subagents/")):
        fix += f"; to leave the file out, add that line to {DAGOIGNORE}"
    findings.error(path, f"The file holds {leak.kind}.", fix + ".", leak.line)


def _check_skills(tree: ProjectTree, files: dict[str, bytes], findings: Findings) -> None:
    owners: dict[tuple[str, str], str] = {}
    for folder in _folders(SKILL_FOLDER, tree, [SKILL_FILE]):
        path = f"{folder}/{SKILL_FILE}"
        if report_category(folder, tree, findings.about(path, None)):
            continue
        _require(path, tree, findings)
        text = _text(path, files, findings)
        name = None if text is None else check_skill(path, text, findings.about(path, text))
        if name and not findings.keeps(path, text):
            owner = owners.setdefault((folder.rpartition("/")[0], name), folder)
            if owner != folder:
                message = f"{owner} has the same name, and an agent would see only one of them."
                findings.error(path, message, "Give each skill its own `name`.")


def _render_subagents(tree: ProjectTree, files: dict[str, bytes], findings: Findings) -> None:
    owners: dict[str, str] = {}
    for folder in _folders(SUBAGENT_FOLDER, tree, [AGENT_FILE, PROMPT_FILE]):
        name = folder.partition("/")[2]
        if not is_subagent_name(name):
            message = "A subagent's name may hold only letters, digits, spaces, `_` and `-`."
            findings.about(f"{folder}/{PROMPT_FILE}", name).error(
                folder, message, "Rename the folder."
            )
        if (owner := owners.setdefault(name.casefold(), folder)) != folder:
            findings.error(folder, f"This differs from {owner} only in case.", "Rename one.")
        settings_path, prompt_path = f"{folder}/{AGENT_FILE}", f"{folder}/{PROMPT_FILE}"
        _require(settings_path, tree, findings)
        _require(prompt_path, tree, findings)
        prompt, content = _text(prompt_path, files, findings), files.pop(settings_path, None)
        if head := settings_frontmatter(prompt or ""):
            message = "Frontmatter here sets nothing: it is only more text for the prompt."
            fix = f"Move `description` and `model` to {AGENT_FILE}, and tools to tools.json."
            about = findings.about(prompt_path, head)
            report = about.error if re.search(_BEHAVIOUR_KEYS, head) else about.warn
            report(prompt_path, message, fix, 1)
        file = None if content is None else read_json(settings_path, content, findings)
        if file and file.report(check_subagent(file.value, name), findings) and prompt is not None:
            model = file.value.get("model") or file.value.get("model_id") or ""
            settings = ModelSettings.read(file.value.get("model_settings") or {})
            description = file.value.get("description") or ""
            subagent = Subagent(description, model.strip(), prompt, settings)
            files[prompt_path] = render_subagent(subagent).encode()


def settings_frontmatter(prompt: str) -> str | None:
    """The frontmatter in which other tools keep a subagent's settings, if the prompt has it."""
    match = re.match(_SETTINGS_FRONTMATTER, prompt)
    return match[0] if match else None


def _folders(shape: re.Pattern[str], tree: ProjectTree, required: Iterable[str]) -> list[str]:
    """The skills or subagents with a file to upload, or with a required one singled out."""
    singled_out = [
        path
        for path, verdict in tree.left_out.items()
        if not verdict.sweeping and (m := shape.match(path)) and path[m.end() :] in required
    ]
    return sorted({m[1] for path in (*tree.files, *singled_out) if (m := shape.match(path))})


def _require(path: str, tree: ProjectTree, findings: Findings) -> None:
    if path in tree.files or path in tree.broken:
        return
    folder, _, name = path.rpartition("/")
    whole = f" To leave out the whole folder, add `{exact_pattern(folder)}/` to {DAGOIGNORE}."
    whole = whole if folder else ""
    if verdict := tree.left_out.get(path):
        message = f"This file is required, but it is left out: {verdict.reason}."
        fix = f"To bring it back, add `!{exact_pattern(path)}` to {DAGOIGNORE}."
        findings.error(path, message, fix + whole)
    elif near := [p for p in (*tree.files, *tree.left_out) if p.lower() == path.lower()]:
        findings.error(near[0], f"The file must be named {name}, in that case.", "Rename it.")
    else:
        content = {
            AGENT_FILE: 'with {"description": "When to use this subagent."} in it',
            PROMPT_FILE: "with the instructions in it",
            SKILL_FILE: "with the skill's name and description as frontmatter",
        }[name]
        fix = f"Create it, {content}.{whole}"
        findings.about(path, None).error(path, "This file is missing.", fix)


def _text(path: str, files: Mapping[str, bytes], findings: Findings) -> str | None:
    return decode(path, files[path], findings) if path in files else None


def _check_sizes(files: Mapping[str, bytes], findings: Findings) -> None:
    fix = f"Some workspaces refuse that. List what the agent does not need in {DAGOIGNORE}."
    if len(files) > _MANY_FILES:
        findings.warn(".", f"The project has {len(files):,} files, over {_MANY_FILES}.", fix)
    for path, content in files.items():
        if len(content) > _LARGE_FILE:
            findings.warn(path, f"The file is over 1 MiB: {len(content):,} bytes.", fix)
