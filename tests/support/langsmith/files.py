"""Between an agent's files and the JSON fields that stand for them.

The formatting is deliberately not the client's: a hosted workspace has its own too.
"""

from __future__ import annotations

import base64
import json
import textwrap
from collections.abc import Mapping
from typing import Any

from dago_cli.core.documents import Json
from dago_cli.core.files import Files, as_text
from dago_cli.core.subagents import parse_subagent, subagent_name
from dago_cli.core.tools import as_entry
from dago_cli.service.store.history import Changes, Link, Tree
from tests.support.langsmith.bodies import invalid, read_json


def read_entries(entries: Mapping[str, Json | None]) -> dict[str, bytes | Link | None]:
    return {path: None if entry is None else _entry(path, entry) for path, entry in entries.items()}


def requested_changes(body: Json, api: str, current: Tree | None) -> Changes:
    """What a checked create or PATCH body does to the files."""
    typed = _rendered(body)
    files = read_entries(body.get("files", {}))
    if clashes := typed.keys() & files.keys():
        raise invalid(
            f"{min(clashes)} is given both by a typed field and under files.",
            status=422,
            code="conflicting_file_path",
        )
    removed = [*body.get("remove_file_paths", ()), *body.get("deleted_paths", ())]
    if current is not None and api == "deepagents":
        # Here a list replaces all that it stands for. Fleet only upserts.
        folders = tuple(f"{field}/" for field in ("skills", "subagents") if field in body)
        linked = tuple(f"{path}/" for path in current.links)
        removed += [p for p in current.files if p.startswith(folders) and not p.startswith(linked)]
    return dict.fromkeys(removed) | typed | files


def typed_fields(tree: Tree, api: str) -> dict[str, Any]:
    """The typed fields, parsed back from the files."""
    prompt = _text(tree.files, "AGENTS.md")
    names = filter(None, map(subagent_name, tree.files))
    fields = {
        "system_prompt": prompt,
        "instructions": prompt,
        "tools": _parsed_tools(tree.files, "tools.json"),
        "subagents": [_parsed_subagent(tree.files, name, api) for name in names] or None,
    }
    return fields | {"skills": _parsed_skills(tree) or None} if api == "deepagents" else fields


def _entry(path: str, entry: Json) -> bytes | Link:
    content: str = entry.get("content", "")
    if entry.get("type") == "skill":
        if content or not entry.get("repo_handle"):
            raise invalid(f"{path} needs a repo_handle and no content.", status=422)
        return Link(entry["repo_handle"])
    if entry.get("encoding") != "base64":
        return content.encode()
    try:
        return base64.b64decode(content, validate=True)
    except ValueError as cause:
        raise invalid(f"The content of {path} is not base64.", status=422) from cause


def _rendered(body: Json) -> dict[str, bytes]:
    texts: list[tuple[str, str]] = []
    if (prompt := _prompt(body)) is not None:
        texts.append(("AGENTS.md", prompt))
    if "tools" in body:
        texts.append(("tools.json", _tools_text(body["tools"])))
    for subagent in body.get("subagents", ()):
        folder = _folder("subagents", subagent)
        model = subagent.get("model_id") or subagent.get("model", {}).get("id")
        head = {"description": subagent.get("description"), "model_id": model}
        texts.append((f"{folder}/AGENTS.md", _with_frontmatter(head, subagent)))
        if "tools" in subagent:
            texts.append((f"{folder}/tools.json", _tools_text(subagent["tools"])))
    for skill in body.get("skills", ()):
        folder = _folder("skills", skill)
        head = {"name": skill["name"], "description": skill.get("description")}
        texts.append((f"{folder}/SKILL.md", _with_frontmatter(head, skill)))
        texts += [(f"{folder}/{name}", text) for name, text in skill.get("files", {}).items()]
    files: dict[str, bytes] = {}
    for path, text in texts:
        if path in files:
            raise invalid(f"{path} is given twice.", status=422, code="conflicting_file_path")
        files[path] = text.encode()
    return files


def _prompt(item: Json) -> str | None:
    prompt: str | None = item.get("system_prompt", item.get("instructions"))
    return prompt


def _folder(field: str, item: Json) -> str:
    name = item.get("name", "")
    if not name or "/" in name:
        raise invalid(f"Each of {field} needs a name without a slash.", status=422)
    return f"{field}/{name}"


def _with_frontmatter(head: Mapping[str, str | None], item: Json) -> str:
    lines = [f"{key}: {_unquoted(value.strip())}\n" for key, value in head.items() if value]
    return f"---\n{''.join(lines)}---\n\n{_prompt(item) or ''}"


def _unquoted(value: str) -> str:
    return "|-\n" + textwrap.indent(value, "  ") if "\n" in value else value


def _tools_text(config: Json) -> str:
    tools = [
        {"display_name": tool.get("name", ""), "mcp_server_name": tool.get("mcp_server_url", "")}
        | tool
        for tool in map(as_entry, config.get("tools", ()))
    ]
    document = {"tools": tools, "interrupt_config": config.get("interrupt_config", {})}
    return json.dumps(document, indent="\t", sort_keys=True)


def _text(files: Files, path: str) -> str:
    return as_text(files.get(path, b"")) or ""


def _parsed_tools(files: Files, path: str) -> Json | None:
    try:
        document = read_json(files[path])
    except (KeyError, ValueError):
        return None
    if not isinstance(document, dict):
        return None
    return {key: document.get(key) for key in ("tools", "interrupt_config")}


def _parsed_subagent(files: Files, name: str, api: str) -> Json:
    parsed = parse_subagent(_text(files, f"subagents/{name}/AGENTS.md"))
    subagent: dict[str, Any] = {
        "name": name,
        "description": parsed.description,
        "instructions": parsed.prompt,
        "tools": _parsed_tools(files, f"subagents/{name}/tools.json"),
    }
    if api == "fleet":
        subagent["system_prompt"] = parsed.prompt
        subagent["model"] = {"id": parsed.model} if parsed.model else None
    else:
        subagent["model_id"] = parsed.model or None
    return {key: value for key, value in subagent.items() if value is not None}


def _parsed_skills(tree: Tree) -> list[Json]:
    folders: dict[str, dict[str, str]] = {}
    for path, content in tree.files.items():
        top, name, rest = [*path.split("/", 2), "", ""][:3]
        inline = top == "skills" and f"skills/{name}" not in tree.links
        if inline and (text := as_text(content)) is not None:
            folders.setdefault(name, {})[rest] = text
    return [_parsed_skill(name, texts) for name, texts in folders.items() if "SKILL.md" in texts]


def _parsed_skill(name: str, texts: dict[str, str]) -> Json:
    parsed = parse_subagent(texts["SKILL.md"])  # the same frontmatter and body
    return {
        "type": "inline",
        "name": name,
        "description": parsed.description,
        "instructions": parsed.prompt,
        "files": {path: text for path, text in texts.items() if path != "SKILL.md"},
    }
