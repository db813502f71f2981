"""The Python API, which the commands use too."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from dago_cli.project.model import ProjectRef
from dago_cli.workspace.base import Workspace

if TYPE_CHECKING:
    import httpx


def open_workspace(
    name: str | None = None,
    *,
    project: ProjectRef | None = None,
    transport: httpx.BaseTransport | None = None,
    warn: Callable[[str], None] = lambda message: None,
) -> Workspace:
    """Open a workspace as `-w NAME` would.

    `project` supplies its environment's workspace and its .env file. `transport` replaces
    httpx's own. `warn` is told about settings that were ignored.
    """
    from dago_cli.settings.resolve import resolve_target
    from dago_cli.workspace.connect import connect

    if name is None and project and project.environment:
        name = project.environment.workspace
    target = resolve_target(name, project.root if project else Path.cwd(), warn=warn)
    return connect(target, transport=transport)
