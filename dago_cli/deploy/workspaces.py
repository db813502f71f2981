"""Opening the workspaces that a command's projects go to, each only once."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from dago_cli.config.envfile import nearest_env_file
from dago_cli.core.errors import DagoError
from dago_cli.core.target import Target
from dago_cli.deploy.context import DeployContext, guard_workspace
from dago_cli.deploy.survey import Survey
from dago_cli.project.load.loader import load_ref
from dago_cli.project.model import ProjectRef
from dago_cli.system.tasks import attempt
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.base import Workspace

Open = Callable[[str | None, ProjectRef], Workspace]


class Opener:
    """Gives each project its context, and opens each workspace only once.

    `name` is the workspace that the user named, if any.
    """

    def __init__(self, open_workspace: Open, name: str | None, *, many: bool = False) -> None:
        self._open, self._name, self._many = open_workspace, name, many
        self._by_source: dict[object, Survey | DagoError] = {}
        self._by_target: dict[Target, Survey] = {}

    def open_ahead(self, home: ProjectRef) -> None:
        """Open the folder's workspace, so that it connects while the projects are read.

        A fault in the settings is raised later, so that the project's own are reported first.
        """
        with suppress(DagoError):
            self._survey(self._name, home)

    def context(self, ref: ProjectRef, warn: Warn) -> DeployContext:
        first = ref.environment.after if ref.environment else None
        # Only the guard needs the earlier environment, so its failure is kept for the guard.
        earlier = attempt(partial(self._earlier, ref, first, warn)) if first else None
        return DeployContext(ref, self._survey(self._name, ref), warn, earlier=earlier)

    def survey(self, ref: ProjectRef) -> Survey:
        survey = self._survey(self._name, ref)
        guard_workspace(ref, survey.workspace.target)
        return survey

    def _earlier(self, ref: ProjectRef, env: str, warn: Warn) -> DeployContext:
        """The project's context in the earlier environment.

        The user's -w is about the later environment, so a workspace in dago.toml wins here.
        """
        earlier = load_ref(ref.root, env=env)
        return DeployContext(earlier, self._survey(earlier.workspace or self._name, earlier), warn)

    def _survey(self, name: str | None, ref: ProjectRef) -> Survey:
        # A project goes where it would go alone, and its .env can give it a key of its own.
        key = (name, ref.env, ref.workspace, nearest_env_file(ref.root))
        if key not in self._by_source:
            self._by_source[key] = attempt(partial(self._open_survey, name, ref))
        if isinstance(found := self._by_source[key], DagoError):
            raise found
        return found

    def _open_survey(self, name: str | None, ref: ProjectRef) -> Survey:
        opened = self._open(name, ref)
        return self._by_target.setdefault(opened.target, Survey(opened, many=self._many))
