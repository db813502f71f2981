"""Loading and validating the project in a folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import Problem, ProjectError
from dago_cli.core.fields import Settings
from dago_cli.core.hints import suggest
from dago_cli.core.schedules import FILE as SCHEDULES_FILE
from dago_cli.core.schedules import Schedule
from dago_cli.core.tools import is_tools_file
from dago_cli.project.files.agent import AGENT_FILE, check_agent, deployment_id, settings_of
from dago_cli.project.files.environments import find_environment, read_policy
from dago_cli.project.files.jsonfile import JsonFile, read_json
from dago_cli.project.files.overlays import apply_overlay, check_overlay, overlay_file
from dago_cli.project.files.text import MAX_SETTINGS_BYTES, read_bytes
from dago_cli.project.findings import Findings
from dago_cli.project.git.mismatches import (
    check_left_behind,
    check_private_excludes,
    check_tracked_files,
)
from dago_cli.project.git.repository import find_repository
from dago_cli.project.ignore.rules import Rules
from dago_cli.project.kept import read_kept
from dago_cli.project.load.contents import check_for_keys, read_contents
from dago_cli.project.load.misplaced import check_neighbours, check_strays
from dago_cli.project.load.sandbox import check_sandbox
from dago_cli.project.load.size_limit import check_size_limit
from dago_cli.project.load.sources import sources_of
from dago_cli.project.load.tree import resolve_link, scan
from dago_cli.project.model import Environment, LeftOut, Policy, Project, ProjectRef
from dago_cli.project.own_files import JOURNAL, is_interrupted


class _Settings(NamedTuple):
    """What agent.json and its overlay say. `document` means nothing if there were errors."""

    document: dict[str, Any]
    environment: Environment | None
    files: tuple[JsonFile, ...]
    policy: Policy
    shared: dict[str, Any]  # agent.json without the overlay


def load_project(folder: Path, *, env: str | None = None) -> Project:
    """Read and check a project. A ProjectError lists every problem."""
    root, entries = _open(folder)
    repository, findings = find_repository(root), Findings(read_kept(root))
    if is_interrupted(root):
        message = "A command was stopped half way, so the files are a mix of old and new."
        findings.error(JOURNAL, message, "Run that command again to finish it.")
        raise findings.failure()
    settings = _read_settings(root, repository, entries, env, findings)
    rules = Rules(root, findings)
    for file in settings.files:
        check_for_keys(file.label, file.text.encode(), rules, findings)
    check_neighbours(root, entries, rules, findings)
    flat = {} if findings.has_errors else settings_of(settings.document)
    # Without a sandbox, a requirements.txt is the repository's own business.
    tree = scan(root, findings, rules, requirements=flat.get("backend.type") == "sandbox")
    if not tree.complete:
        raise findings.failure()
    files = read_contents(tree, rules, findings)
    check_strays(root, tree, findings)
    if flat:
        check_sandbox(flat, files, findings)
    schedules: tuple[Schedule, ...] = ()
    if SCHEDULES_FILE in entries:
        from dago_cli.project.files.schedules import read_schedules

        schedules = read_schedules(root, rules, findings)
    if repository:
        check_tracked_files(root, tree, rules, findings)
        check_private_excludes(root, tree, rules, findings)
        check_left_behind(root, rules, findings)
    mapped = {}
    if settings.environment:
        from dago_cli.project.files.mcp_urls import check_mapping, map_urls

        check_mapping(root, files, settings.environment, settings.policy, findings)
        findings.raise_errors()
        mcp_urls = settings.environment.mcp_urls
        mapped = {path: map_urls(files[path], mcp_urls) for path in filter(is_tools_file, files)}
    findings.raise_errors()
    switched_on = () if settings.document.get("schedules") is False else schedules
    spec = AgentSpec(settings_of(settings.document), files | mapped, schedules=switched_on)
    check_size_limit(spec, findings)
    findings.raise_errors()
    return Project(
        **vars(_ref(root, repository, settings)),
        spec=spec,
        shared=AgentSpec(settings_of(settings.shared), files, schedules=schedules) if env else None,
        chose_schedules=settings.document.get("schedules") is not None,
        warnings=findings.problems,
        left_out=tuple(LeftOut(path, why.reason or "") for path, why in tree.left_out.items()),
        sources=sources_of(root, tree, rules, _settings_paths(root, repository, settings)),
    )


def load_ref(folder: Path, *, env: str | None = None) -> ProjectRef:
    """Read only what finds the project's agent, so that other files may be broken."""
    root, entries = _open(folder)
    repository, findings = find_repository(root), Findings(read_kept(root))
    settings = _read_settings(root, repository, entries, env, findings)
    findings.raise_errors()
    return _ref(root, repository, settings)


def load_settings(folder: Path) -> Settings:
    """Read only agent.json, so that other files may be broken."""
    root, entries = _open(folder)
    findings = Findings(read_kept(root))
    settings = _read_settings(root, find_repository(root), entries, None, findings)
    findings.raise_errors()
    return settings_of(settings.document)


def load_home(folder: Path, env: str | None) -> ProjectRef:
    """The repository and the environment of a folder, which need hold no project."""
    root = Path(os.path.realpath(folder))
    repository = find_repository(root)
    # Each project reports a broken dago.toml.
    policy = read_policy(root, repository, Findings()) or Policy()
    return ProjectRef(
        root=root,
        name=policy.repository or root.name,
        deployment_id=None,
        environment=policy.environments.get(env, Environment(env)) if env else None,
        repository=repository,
        policy=policy,
    )


def load_declared_home(folder: Path, env: str) -> ProjectRef:
    """As `load_home`, where no project is read that would report a fault or a mistyped name."""
    root, findings = Path(os.path.realpath(folder)), Findings()
    repository = find_repository(root)
    policy = read_policy(root, repository, findings)
    find_environment(env, policy, repository, [path.name for path in root.iterdir()], findings)
    findings.raise_errors("The environment")
    return load_home(root, env)


def _open(folder: Path) -> tuple[Path, list[str]]:
    """The project's real path, and the names in it: their case counts on every system."""
    root = Path(os.path.realpath(folder))
    try:
        entries = os.listdir(root)  # noqa: PTH208
    except OSError as error:
        problem = Problem(".", f"The folder cannot be read: {error.strerror}.", "Check --dir.")
        raise ProjectError(f"There is no project at {folder}.", [problem]) from error
    if AGENT_FILE not in entries:
        fix = f"Name the project's folder with --dir, or start one with `{suggest('init')}`."
        command = suggest("import", folder, folder="NEW_FOLDER")
        if "deepagents.toml" in entries:
            fix = f"deepagents.toml is an older layout: `{command}` turns it into a project."
        elif {"config.json", "AGENTS.md"} <= set(entries):
            fix = f"This looks like a Fleet export: `{command}` turns it into a project."
        elif "CLAUDE.md" in entries:
            fix += f" To make one from CLAUDE.md, run `{command}`."
        problem = Problem(AGENT_FILE, "This file is missing.", fix)
        raise ProjectError(f"There is no project at {root}.", [problem])
    return root, entries


def _read_settings(
    root: Path, repository: Path | None, entries: list[str], env: str | None, findings: Findings
) -> _Settings:
    def read(name: str) -> JsonFile | None:
        path = resolve_link(name, root / name, repository or root, findings)
        content = read_bytes(name, path, MAX_SETTINGS_BYTES, findings) if path else None
        return None if content is None else read_json(name, content, findings)

    base, overlay, environment = read(AGENT_FILE), None, None
    if base:
        base.report(check_agent(base.value), findings)
    policy = read_policy(root, repository, findings)
    shared = document = base.value if base and isinstance(base.value, dict) else {}
    if env is not None:
        environment = find_environment(env, policy, repository, entries, findings)
        overlay = read(overlay_file(env)) if overlay_file(env) in entries else None
        if not overlay:
            document = apply_overlay(document, {}, env)
        elif overlay.report(check_overlay(document, overlay.value, env), findings):
            document = apply_overlay(document, overlay.value, env)
    files = tuple(file for file in (base, overlay) if file)
    return _Settings(document, environment, files, policy or Policy(), shared)


def _settings_paths(root: Path, repository: Path | None, settings: _Settings) -> list[Path]:
    paths = [root / file.label for file in settings.files] + [root / SCHEDULES_FILE]
    return [*paths, repository / "dago.toml"] if repository and settings.environment else paths


def _ref(root: Path, repository: Path | None, settings: _Settings) -> ProjectRef:
    return ProjectRef(
        root=root,
        name=settings.document["name"],
        deployment_id=deployment_id(settings.document),
        agent_id=(settings.document.get("agent_id") or "").strip() or None,
        environment=settings.environment,
        repository=repository,
        policy=settings.policy,
        excluded=settings.document.get("deploy") is False,
    )
