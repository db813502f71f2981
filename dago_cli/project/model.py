"""A loaded project."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import Problem


class Environment(NamedTuple):
    """One of a project's environments, with what dago.toml says about it."""

    name: str
    workspace: str | None = None
    workspace_id: str | None = None
    mcp_urls: Mapping[str, str] = MappingProxyType({})
    protected: bool = False
    after: str | None = None  # the environment in which the content must pass first
    any_branch: bool = False  # a deploy need not have the live commit in its history


class Policy(NamedTuple):
    """What dago.toml says. `folder` holds that file."""

    folder: Path | None = None
    repository: str | None = None  # the name that marks the agents deployed from here
    require_env: bool = False
    environments: Mapping[str, Environment] = MappingProxyType({})


@dataclass(frozen=True, kw_only=True)
class ProjectRef:
    """Enough of a project to find its agent. Paths are absolute, with links resolved."""

    root: Path
    name: str
    deployment_id: str | None
    agent_id: str | None = None
    environment: Environment | None = None
    repository: Path | None = None
    policy: Policy = field(default_factory=Policy, repr=False)
    excluded: bool = False  # agent.json or the overlay sets "deploy": false

    @property
    def env(self) -> str | None:
        return self.environment.name if self.environment else None

    @property
    def workspace(self) -> str | None:
        """The name of the one that dago.toml gives the environment."""
        return self.environment.workspace if self.environment else None


class LeftOut(NamedTuple):
    """A file or folder that is not uploaded."""

    path: str
    reason: str


class Sources(NamedTuple):
    """Where on disk a project came from, for comparing it with what git holds."""

    files: tuple[Path, ...] = ()  # what was read, and each link on the way to it
    links: Mapping[str, Path] = MappingProxyType({})  # project path -> where it leads
    consulted: tuple[Path, ...] = ()  # what else shapes it, whether it exists or not


@dataclass(frozen=True, kw_only=True)
class Project(ProjectRef):
    """A valid project, with its environment applied."""

    spec: AgentSpec
    shared: AgentSpec | None = field(default=None, repr=False)  # `spec` without its environment
    chose_schedules: bool = False  # agent.json or the overlay sets "schedules", either way
    warnings: tuple[Problem, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    sources: Sources = field(default_factory=Sources, repr=False, compare=False)

    @property
    def source(self) -> AgentSpec:
        """The content before overlays and URL mapping, which is the same in every environment."""
        return self.shared or self.spec
