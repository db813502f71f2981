"""Importing a Claude Code project or plugin. What it forbids an agent stays forbidden."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from dago_cli.core.documents import dig
from dago_cli.core.frontmatter import split_frontmatter
from dago_cli.core.hints import suggest
from dago_cli.core.mcp_rules import url_fault
from dago_cli.core.stdio import is_stdio, stdio_url
from dago_cli.core.subagents import Subagent
from dago_cli.project.files.jsonfile import parse_json
from dago_cli.project.files.mcp import url_of
from dago_cli.project.files.skills import SKILL_FILE, is_manual
from dago_cli.project.importers.conversion import Conversion
from dago_cli.project.importers.skills_and_servers import (
    Veto,
    name_lost_links,
    opening_line,
    take_entries,
    take_servers,
    take_skills,
)

PLUGIN = ".claude-plugin/plugin.json"
MARKERS = ("CLAUDE.md", ".claude", PLUGIN)

_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_PARTS = ("skills", "commands", "agents")
_TAKEN = (*_PARTS, "rules", "CLAUDE.md", "settings.json", "settings.local.json")
_AGENT_KEYS = ("name", "description", "model", "tools", "disallowedTools")
_SKILL_KEYS = ("allowed-tools", "disallowed-tools", "model", "context", "agent")
_FILE_TOOLS = ("Read", "Write", "Edit", "MultiEdit", "Glob", "Grep", "LS", "TodoWrite")
_NONE = "no counterpart"
_STARTER = "For each request, follow the skill or call the subagent that fits it."
_ARGUMENTS = "Below, `$ARGUMENTS` is the user's request, and `$1`, `$2` and so on are its parts."

_MAX_HOPS = 5
# Code comes first, since an `@` in it imports nothing.
_IMPORT = re.compile(r"(?ms:^[ \t]*```.*?(?:^[ \t]*```|\Z))|`[^`\n]*`|(?<!\S)@([\w~./-]*\w)")


def convert(new: Conversion) -> None:
    plugin = _object(new, PLUGIN)
    new.settings = {
        "name": plugin.get("name") or new.root.name,
        "description": plugin.get("description"),
    }
    denied, disabled = _read_settings(new)
    if "model" not in new.settings:
        new.notes.append("agent.json has no `model`. Add one, as provider:model.")
    new.files["AGENTS.md"] = instructions(new).encode()
    take_servers(new, ".mcp.json", disabled)
    _take_plugin_servers(new, plugin, disabled)

    def veto(path: str, name: str, keys: dict[str, Any]) -> str | None:
        if is_manual(keys):
            return "only a person may start it, and here the agent could"
        names = (name, str(keys.get("name")))
        if _forbids(denied, "Skill", *names) or _forbids(denied, "SlashCommand", f"/{name}"):
            return "the settings deny it"
        if "hooks" in keys:
            return "its hooks may be what keeps it in bounds"
        if unused := [key for key in keys if key in _SKILL_KEYS]:
            new.leave(f"{path}: {', '.join(unused)}", "kept, but has no effect")
        return None

    for place in _places(new, plugin, "skills"):
        take_skills(new, place, "skills", veto)
    for place in _places(new, plugin, "commands"):
        for path in new.files_at(place):
            _take_command(new, place, path, veto)
    for place in _places(new, plugin, "agents"):
        for path in new.files_at(place):
            _take_subagent(new, path, denied)
    _fill_instructions(new)
    others = [f".claude/{name}" for name in new.names(".claude") if name not in _TAKEN]
    for path in (*others, "CLAUDE.local.md", *(["hooks"] if plugin else [])):
        if real := new.find(path):
            new.leave(f"{path}/" if real.is_dir() else path, _NONE)
    for key in ("hooks", "lspServers", "outputStyles"):
        if key in plugin:
            new.leave(f"{PLUGIN}: {key}", _NONE)
    new.leave("Claude Code's own tools", "the agent has no shell, no web and none of your files")


def _places(new: Conversion, plugin: dict[str, Any], part: str) -> list[str]:
    """Where the skills, commands or agents are. A plugin that lists its own has no others."""
    if not plugin:
        if part == "skills" and new.find(part):
            add = suggest("skills add OWNER/REPO", folder=None)
            new.leave("skills/", f"Claude Code does not read it; `{add}` brings skills")
        return [f".claude/{part}"]
    if part not in plugin:
        return [f".claude/{part}", part]
    listed = _plugin_paths(new, plugin, part)
    # An unlisted skill is named by its SKILL.md alone.
    for path in new.walk(part):
        is_listed = any(f"{path}/".startswith(posixpath.join(place, "")) for place in listed)
        if not is_listed and (part != "skills" or path.endswith(f"/{SKILL_FILE}")):
            new.leave(path.removesuffix(SKILL_FILE), "plugin.json does not list it")
    return [f".claude/{part}", *listed]


def _plugin_paths(new: Conversion, plugin: dict[str, Any], key: str) -> list[str]:
    paths = []
    for given in plugin[key] if isinstance(plugin[key], list) else [plugin[key]]:
        if not isinstance(given, str):
            new.leave(f"{PLUGIN}: {key}", "an entry is not a path")
            continue
        path = posixpath.normpath(given.replace("${CLAUDE_PLUGIN_ROOT}", ".").replace("\\", "/"))
        if path.partition("/")[0] in ("", "..") or not new.find(path):
            new.leave(f"{PLUGIN}: {given}", "the plugin has no such file or folder")
        else:
            path = path.removesuffix(SKILL_FILE).rstrip("/")
            paths.append("" if path == "." else path)
    return list(dict.fromkeys(paths))


def _take_plugin_servers(new: Conversion, plugin: dict[str, Any], disabled: list[str]) -> None:
    if isinstance(servers := plugin.get("mcpServers"), dict):
        take_entries(new, PLUGIN, servers, disabled)
    elif servers is not None:
        for path in _plugin_paths(new, plugin, "mcpServers"):
            take_servers(new, path, disabled)


def _take_command(new: Conversion, place: str, path: str, veto: Veto) -> None:
    """A slash command becomes a skill, named after its path below `place`."""
    inner = path.removeprefix(place) or posixpath.basename(path)
    name = re.sub(r"[\W_]+", "-", inner.removesuffix(".md").lower()).strip("-")
    keys, body = split_frontmatter(new.text(path) or "" if path.endswith(".md") else "")
    copy = f"skills/{name}/{SKILL_FILE}"
    if not body.strip() or name in ("", "readme"):
        new.leave(path, "it is not a command")
        return
    if reason := "a skill has that name" if copy in new.files else veto(path, name, keys):
        new.leave(path, reason)
        return
    about = json.dumps(str(keys.get("description") or opening_line(body)), ensure_ascii=False)
    if re.search(r"\$(ARGUMENTS|\d\b)", body):
        body = f"{_ARGUMENTS}\n\n{body.lstrip()}"
    for command in re.findall(r"!`[^`\n]+`", body):
        new.leave(f"{path}: {command}", "kept, but not run beforehand")
    head = f"---\nname: {json.dumps(name, ensure_ascii=False)}\ndescription: {about}\n---\n\n"
    new.files[copy] = f"{head}{body.strip()}\n".encode(errors="replace")
    name_lost_links(new, copy, path)


def _fill_instructions(new: Conversion) -> None:
    """A plugin has no instructions, since it leans on those of Claude Code itself."""
    if new.files["AGENTS.md"].strip() or len(new.files) == 1:
        return
    parts = (new.settings["description"], _STARTER)
    text = "\n\n".join(part for part in parts if isinstance(part, str) and part)
    new.files["AGENTS.md"] = f"{text}\n".encode(errors="replace")
    new.notes.append("The source has no instructions, so AGENTS.md is only a start. Add your own.")


def _read_settings(new: Conversion) -> tuple[list[str], list[str]]:
    """The rules that deny something, and the servers that are turned off."""
    denied, disabled = [], []
    for path in _SETTINGS:
        settings = _object(new, path)
        denied += _words(dig(settings, "permissions", "deny"))
        disabled += _words(settings.pop("disabledMcpjsonServers", None))
        if model := _model(new, path, settings.pop("model", None)):
            new.settings["model"] = model
        for key in (key for key in settings if key != "$schema"):
            reason = "only its `deny` rules are applied, to this import"
            new.leave(f"{path}: {key}", reason if key == "permissions" else _NONE)
    return denied, disabled


def _take_subagent(new: Conversion, path: str, denied: list[str]) -> None:
    keys, prompt = split_frontmatter(new.text(path) or "" if path.endswith(".md") else "")
    name, description = keys.get("name") or path.split("/")[-1][:-3], keys.get("description")
    if not (isinstance(name, str) and isinstance(description, str) and description):
        new.leave(path, "it is not a Markdown file whose frontmatter has a description")
        return
    if _forbids(denied, "Agent", name) or _forbids(denied, "Task", name):
        new.leave(path, "the settings deny it")
        return
    forbidden = [*denied, *_words(keys.get("disallowedTools"))]
    listed = [tool for tool in _words(keys.get("tools")) if not _forbids(forbidden, tool)]
    # In plan mode a subagent changes nothing, and nothing here says which tools only read.
    remote = {} if keys.get("permissionMode") == "plan" else _mcp_tools(new, listed)
    tools = {
        "tools": [{"name": tool, "mcp_server_url": url} for url, tool in remote.values()],
        "interrupt_config": {f"{url}::{tool}": True for url, tool in remote.values()},
    }
    model = _model(new, path, keys.get("model"))
    folder = new.add_subagent(path, name, Subagent(description.strip(), model, prompt), tools)
    if folder is None:
        return
    name_lost_links(new, f"{folder}/AGENTS.md", path)
    unused = [tool for tool in listed if tool not in remote and tool not in _FILE_TOOLS]
    if unused := unused + [key for key in keys if key not in _AGENT_KEYS]:
        new.leave(f"{path}: {', '.join(unused)}", _NONE)
    if _forbids(forbidden, "Write") or ("tools" in keys and not {"Write", "Edit"} & {*listed}):
        new.notes.append(
            f"{name} could not write your files, and still cannot. "
            "Like every subagent, it can write the conversation's own."
        )


def _mcp_tools(new: Conversion, listed: Iterable[str]) -> dict[str, tuple[str, str]]:
    """The URL and the name of each tool that is named in full, on a server with a plain URL."""
    urls = {name: str(url_of(entry) or stdio_url(name)) for name, entry in new.servers.items()}
    return {
        word: (url, match[1])
        for word in listed
        for server, url in urls.items()
        if (match := re.fullmatch(rf"mcp__{re.escape(server)}__([\w.-]+)", word))
        and (is_stdio(url) or not (url_fault(url) or re.search("[$?]", url)))
    }


def _forbids(rules: Iterable[str], tool: str, *subjects: str) -> bool:
    """Whether a rule such as `Bash`, `Skill(deploy *)` or `mcp__notes` covers this."""
    for rule in rules:
        pattern, _, subject = rule.removesuffix(")").partition("(")
        subject = re.sub(r"[ :]\*$", "", subject)
        is_tool = fnmatchcase(tool, pattern) or tool.startswith(f"{pattern}__")
        is_whole = not subject or tool.startswith("mcp__")
        if is_tool and (is_whole or any(fnmatchcase(each, subject) for each in subjects)):
            return True
    return False


def _model(new: Conversion, path: str, model: Any) -> str:
    if not isinstance(model, str) or model in ("", "inherit"):
        return ""
    if re.fullmatch(r"claude-[\w.-]+", model):
        return f"anthropic:{model}"
    new.leave(f"{path}: model {model}", "an alias; set a full name in agent.json")
    return ""


def _words(value: Any) -> list[str]:
    """A list, or a text such as `Read, Bash(git diff:*)`."""
    items = value if isinstance(value, list) else [value]
    text = ",".join(item for item in items if isinstance(item, str))
    return re.findall(r"""[^\s,()\[\]"']+(?:\([^()]*\))?""", text)


def _object(new: Conversion, path: str) -> dict[str, Any]:
    content = new.read(path)
    document = parse_json(path, content) if content else {}
    return document if isinstance(document, dict) else {}


def instructions(new: Conversion) -> str:
    """The instructions that Claude Code reads at the start, as one text."""
    taken: set[str] = set()
    parts = [_with_imports(new, path, taken, 0) for path in ("CLAUDE.md", ".claude/CLAUDE.md")]
    if not any(parts):
        parts = [_with_imports(new, "AGENTS.md", taken, 0)]
    elif "AGENTS.md" not in taken and new.find("AGENTS.md") not in (None, new.find("CLAUDE.md")):
        new.leave("AGENTS.md", "CLAUDE.md does not import it")
    for path in new.walk(".claude/rules"):
        if path.endswith(".md"):
            keys, body = split_frontmatter(_with_imports(new, path, taken, 0))
            scope = keys.get("paths")
            globs = [g for g in (scope if isinstance(scope, list) else [scope]) if type(g) is str]
            parts.append(f"For files that match {', '.join(globs)}:\n\n{body}" if globs else body)
    return "\n".join(part.strip("\n") + "\n" for part in parts if part.strip())


def _with_imports(new: Conversion, path: str, taken: set[str], hops: int) -> str:
    """An `@path` alone on its line gives way to that file. Any other file follows the text."""
    text, after = "" if path in taken else new.text(path) or "", []
    taken.add(path)

    def imported(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), match[1]))
        if match[1].startswith(("~", "/")):
            new.leave(f"{path}: {match[0]}", "it is outside the project")
        elif not ((real := new.find(target)) and real.is_file()):
            pass  # a mention, such as a team's handle
        elif hops == _MAX_HOPS or not target.endswith((".md", ".txt")) or ".local." in target:
            new.leave(f"{path}: {match[0]}", "only shared .md and .txt files are taken in")
        elif content := _with_imports(new, target, taken, hops + 1).strip("\n"):
            around = text[match.start() - 1 : match.start()] + text[match.end() : match.end() + 1]
            if not around.strip("\n"):
                return content
            after.append(f"\nContents of {match[1]}:\n\n{content}\n")
        return match[0]

    return _IMPORT.sub(imported, text) + "".join(after)
