"""Writing an agent's settings and files into a project's folder, as a pull or an import does.

Loading afterwards gives the same settings and digests. Everything is checked before any write.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec
from dago_cli.core.documents import section
from dago_cli.core.errors import DagoError
from dago_cli.core.fields import Settings
from dago_cli.core.files import FileChanges, as_text, is_managed, normalised
from dago_cli.core.hints import suggest
from dago_cli.core.model_settings import PREFIX, ModelSettings
from dago_cli.core.state import file_digests
from dago_cli.core.subagents import parse_subagent, subagent_name
from dago_cli.core.tools import is_tools_file
from dago_cli.project.files import schemas
from dago_cli.project.files.agent import AGENT_FILE, with_settings
from dago_cli.project.files.jsonfile import dump_json, parse_file, parse_json, with_value
from dago_cli.project.files.mcp_urls import unmap_urls
from dago_cli.project.files.overlays import is_environment_name, overlay_file, overlay_with
from dago_cli.project.files.shapes import check_shape
from dago_cli.project.findings import Findings
from dago_cli.project.kept import note_kept
from dago_cli.project.load.loader import load_project
from dago_cli.project.model import Project, ProjectRef
from dago_cli.project.own_files import JOURNAL
from dago_cli.project.write.editor import Editor, is_empty
from dago_cli.project.write.safe_paths import (
    UnsafePathError,
    check_inside,
    destination,
    read_existing,
)
from dago_cli.project.write.snapshot import FileSnapshot, changed_meanwhile

Edits = dict[str, bytes | None]


def new_deployment_id() -> str:
    return os.urandom(16).hex()


def set_deployment_id(seen: FileSnapshot, deployment_id: str) -> None:
    """Give the project this id, changing no other byte of the agent.json that was `seen`."""
    seen.require_unchanged([AGENT_FILE])
    path = destination(seen.root.resolve(), AGENT_FILE)
    old = path.read_bytes()
    file, findings = parse_file(AGENT_FILE, old), Findings()
    shape = {"type": "object", "properties": {"extras": {"type": ["object", "null"]}}}
    file.report(check_shape(file.value, shape), findings)
    findings.raise_errors(AGENT_FILE)
    bom = old[: len(old) - len(file.text.encode())]
    text = with_value(file, ("extras", schemas.DEPLOYMENT_ID), deployment_id)
    seen.write(AGENT_FILE, path, bom + text.encode())


def write_project(
    editor: Editor,
    spec: AgentSpec,
    *,
    deployment_id: str | None,
    environment: str | None = None,
    own: FileChanges | None = None,
    keep: bool = False,
) -> list[str]:
    """Write a whole project into a new or empty folder, and return the paths written.

    The settings of an environment's agent go into its overlay. `own` are further files of the
    project, which are not the agent's. With `keep`, what would not validate goes into dago.kept.
    """
    folder, root = editor.folder, editor.root
    if editor.resumed:
        return editor.finished
    if editor.was_empty and not is_empty(folder):
        raise changed_meanwhile([str(folder)])
    # A run that is killed as it clears up has removed its list of steps, but not their folder.
    if (root / JOURNAL).exists() and (whole := _project_holding(root, spec, environment)):
        return sorted(whole.spec.files)
    if not editor.was_empty:
        raise DagoError(
            f"{folder} already exists and is not an empty folder. Nothing was written.",
            hint="Name a new folder with --dir.",
            code="folder_exists",
        )
    base, overlays = with_settings({}, spec.settings), {}
    if environment is not None:
        name = overlay_file(environment)
        if not is_environment_name(environment):
            raise UnsafePathError(name, "that cannot name an environment")
        base = {"name": base["name"].removesuffix(f"-{environment}") or base["name"]}
        overlays[name] = dump_json(overlay_with(base, {}, environment, spec.settings))
    base = fields.overlay(base, {fields.DEPLOYMENT_ID: deployment_id})
    # An agent can have no instructions, but a project cannot lack the file.
    edits = _file_edits(root, {"AGENTS.md": b"", **spec.files}, {})
    documents = {**overlays, AGENT_FILE: dump_json(base)}
    kept = note_kept(root, {**edits, **documents}) if keep else {}
    return editor.apply(edits, {**kept, **documents, **(own or {})})


def _project_holding(root: Path, spec: AgentSpec, environment: str | None) -> Project | None:
    try:
        project = load_project(root, env=environment)
    except DagoError:
        return None
    has_name = project.name == spec.settings.get("name")
    has_files = file_digests(project.spec.files) == file_digests(spec.files)
    return project if has_name and has_files else None


def write_changes(
    editor: Editor,
    ref: ProjectRef,
    *,
    settings: Settings,
    files: FileChanges,
    own: FileChanges | None = None,
) -> list[str]:
    """Apply changes by remote path, None removing. Return the project paths that changed."""
    mcp_urls = ref.environment.mcp_urls if ref.environment else {}
    edits = _file_edits(ref.root, files, mcp_urls)
    documents = _settings_edits(ref, settings)
    present = ref.spec.files if isinstance(ref, Project) else ()
    kept = note_kept(ref.root, {**edits, **documents}, present)
    return editor.apply(edits, {**kept, **documents, **(own or {})})


def _settings_edits(ref: ProjectRef, changes: Settings) -> dict[str, bytes]:
    if not changes:
        return {}
    name = AGENT_FILE
    old, document = _read_object(ref.root, name)
    if ref.env is None:
        changed = with_settings(document, changes)
    else:
        base, name = document, overlay_file(ref.env)
        old, document = _read_object(ref.root, name)
        changed = overlay_with(base, document, ref.env, changes)
    # Compared as text, because Python holds 1 and true to be equal.
    return {} if dump_json(changed) == dump_json(document) else {name: dump_json(changed, like=old)}


def _file_edits(root: Path, files: FileChanges, mcp_urls: Mapping[str, str]) -> Edits:
    edits: Edits = {}
    for path, content in files.items():
        check_inside(path)
        if not is_managed(path):
            raise UnsafePathError(path, "it is not one of the files that a project holds")
        if re.fullmatch(r"(?i)subagents/[^/]+/agent\.json", path):
            if content is not None:
                raise UnsafePathError(path, "a project keeps the subagent's settings there")
        elif subagent_name(path):
            edits |= _subagent_edits(root, path, content)
        elif content is None:
            edits[path] = b"" if path == "AGENTS.md" else None
        elif is_tools_file(path) and mcp_urls:
            edits[path] = unmap_urls(path, normalised(content), mcp_urls, read_existing(root, path))
        else:
            edits[path] = content
    return edits


def _subagent_edits(root: Path, path: str, content: bytes | None) -> Edits:
    settings_path = f"{path.rpartition('/')[0]}/{AGENT_FILE}"
    if content is None:
        return {path: None, settings_path: None}
    text = as_text(normalised(content))
    if text is None:
        raise UnsafePathError(path, "a subagent's instructions must be UTF-8 text")
    subagent = parse_subagent(text)
    old, document = _read_object(root, settings_path)
    model_key = "model_id" if document.get("model_id") is not None else "model"
    values = {"description": subagent.description, model_key: subagent.model}
    changes = {
        key: value or None
        for key, value in values.items()
        if value.strip() != str(document.get(key) or "").strip()
    }
    held = ModelSettings.read(section(document, "model_settings"))._asdict()
    settings = subagent.model_settings._asdict()
    changes |= {PREFIX + key: new for key, new in settings.items() if repr(new) != repr(held[key])}
    edits: Edits = {path: subagent.prompt.encode()}
    if changes or not old:
        edits[settings_path] = dump_json(fields.overlay(document, changes), like=old)
    return edits


def _read_object(root: Path, path: str) -> tuple[bytes, dict[str, Any]]:
    content = read_existing(root, path)
    document = parse_json(path, content) if content else {}
    if not isinstance(document, dict):
        raise DagoError(
            f"{path} does not hold a JSON object.", hint=f"Run `{suggest('validate')}`."
        )
    return content, document
