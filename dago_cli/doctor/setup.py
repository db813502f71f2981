"""Offline checks of what a command would be given: settings, a key and a project."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from dago_cli.config import envfile, keychain, profiles, resolve
from dago_cli.config.file import key_of, load_config
from dago_cli.config.values import check_workspace_name
from dago_cli.config.variables import Variables
from dago_cli.core.errors import ConfigError, ProjectError
from dago_cli.core.hints import suggest
from dago_cli.core.target import LOCAL, Target
from dago_cli.deploy.context import guard_workspace
from dago_cli.doctor.finding import Finding, fail, failure, ok, skip, warn
from dago_cli.project.load.loader import load_project, load_ref
from dago_cli.project.model import Project, ProjectRef

_SHELL_ONLY = (
    *("HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("DAGO_CONFIG", "DAGO_DATA_DIR"),
)


@dataclass
class Setup:
    """The settings, key and project that a command would get. Its checks fill them in."""

    folder: Path
    resolver: resolve.Resolver
    workspace: str | None
    env: str | None
    ref: ProjectRef | None = None
    project: Project | None = None
    target: Target | None = None  # it has no key if none was found
    runs_here: bool = False  # agents run on this machine
    needs_keyring: bool = True
    keyring_refused: bool = False

    @property
    def has_sandbox(self) -> bool:
        return bool(self.project and self.project.spec.settings.get("backend.type") == "sandbox")

    def check_project(self) -> Iterator[Finding]:
        if not self.folder.is_dir():
            yield fail("project", f"There is no folder {self.folder}.", "Correct --dir.")
            return
        if not (self.env or any((self.folder / n).exists() for n in ("agent.json", "AGENTS.md"))):
            yield skip("project", "This folder is not a project.", "To check one, pass --dir.")
            return
        # A problem's own words can quote the project's files, so only its place is shown.
        fix = f"`{suggest('validate')}` says how to mend each."
        try:
            self.ref = load_ref(self.folder, env=self.env)
            self.project = project = load_project(self.folder, env=self.env)
        except ProjectError as error:
            places = [p.place for p in error.problems if p.severity == "error"]
            yield fail("project", f"It has errors in {_some(places)}.", fix)
            return
        if project.warnings:
            places = [problem.place for problem in project.warnings]
            yield warn("project", f"{project.name} has warnings in {_some(places)}.", fix)
        else:
            yield ok("project", f"{project.name} is valid.")
        if project.deployment_id is None:
            fix = f"Run `{suggest('adopt')}`."
            yield warn("project", "It has no id, which a deploy needs.", fix)

    def check_credentials(self) -> Iterator[Finding]:
        name = self.workspace
        if name is None and self.env:
            if self.ref is None or self.ref.environment is None:
                message = f"The workspace of the environment {self.env} is not known."
                yield skip("credentials", message, "Mend the project, or pass -w.")
                return
            name = self.ref.environment.workspace
        variables = self.resolver.variables(self.folder, warn=lambda message: None)
        name = profiles.chosen_name(name, variables)
        if name == LOCAL:
            self.target, self.runs_here, self.needs_keyring = Target(LOCAL, name=LOCAL), True, False
            yield ok("credentials", "The local workspace needs no key.")
            return
        profile = self.resolver.profile(name, variables, load_config())
        self.target = profile.target(None)
        try:
            key = resolve.find_key(profile, variables)
        except keychain.KeyringError:
            self.keyring_refused = True
            raise
        self.target = profile.target(key.secret)
        self.needs_keyring = key.kind not in ("environment", "env_file")
        where = f"{name} ({profile.endpoint.value})" if name else profile.endpoint.value
        yield ok("credentials", f"The key for {where} comes from {key.source}.")

    def check_guard(self) -> Iterator[Finding]:
        environment = self.ref.environment if self.ref else None
        if self.ref and self.target and environment and environment.workspace_id:
            guard_workspace(self.ref, self.target)
            yield ok("environment", f"This is the workspace that {environment.name} is kept to.")

    def check_keyring(self) -> Iterator[Finding]:
        if not self.needs_keyring:
            yield ok("keyring", "Not needed, so not opened.")
            return
        if self.keyring_refused:  # a locked one would still give its name
            yield warn("keyring", "It did not give the stored key.", "See `credentials` above.")
            return
        try:
            yield ok("keyring", keychain.backend_name())
        except keychain.KeyringError as error:
            yield warn("keyring", error.message, error.hint or "")


def check_config() -> Iterator[Finding]:
    config = load_config()
    findings = [
        warn(
            "config",
            f"{key} in {config.path} is not a setting, and is ignored.",
            "Correct or remove it. `dago config set --help` lists the settings; "
            f"a key belongs in `{suggest('auth login')}`.",
        )
        for key in config.unknown_keys
    ]
    for key in config.entries:
        try:
            config.get(key)
        except ConfigError as error:
            findings.append(failure("config", error))
    for name in config.workspaces:
        try:
            check_workspace_name(name, f"A workspace's name in {config.path}")
        except ConfigError as error:
            findings.append(warn("config", error.message, error.hint or ""))
            continue
        if {key := key_of(name, "endpoint"), key_of(name, "provider")}.isdisjoint(config.entries):
            message = f"The workspace {name} has no endpoint."
            findings.append(warn("config", message, f"Set it:\n    dago config set {key} URL"))
    yield from findings or [ok("config", str(config.path) if config.path.exists() else "No file.")]


def check_env_files(folder: Path) -> Iterator[Finding]:
    warnings: list[str] = []
    variables = Variables(folder, warn=warnings.append)
    user = envfile.user_env_file()
    files: list[tuple[Path | None, Callable[[], object]]] = [
        (envfile.nearest_env_file(folder), lambda: variables.project),
        (user if envfile.is_present(user) else None, lambda: variables.user),
    ]
    for path, read in files:
        if path is None:
            continue
        warnings.clear()
        try:
            read()
        except ConfigError as error:
            yield failure("env_files", error)
            continue
        findings = [warn("env_files", text, "Remove or correct those lines.") for text in warnings]
        # Other tools read the user's file too, so only doctor speaks of these.
        if path == user and (unread := [n for n in variables.user.values if _is_unread(n)]):
            message = f"dago does not read {', '.join(unread)} from {path}."
            findings.append(warn("env_files", message, "Export what dago needs in your shell."))
        yield from findings or [ok("env_files", str(path))]
    if not any(path for path, _ in files):
        yield ok("env_files", "None found.")


def _is_unread(name: str) -> bool:
    return name.upper() in _SHELL_ONLY and not os.environ.get(name)


def _some(places: list[str]) -> str:
    places = list(dict.fromkeys(places))
    return ", ".join(places[:5]) + (f" and {len(places) - 5:,} more places" if places[5:] else "")
