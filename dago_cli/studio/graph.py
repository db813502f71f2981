"""The graph that `langgraph dev` serves. It is imported in that process, not in dago's."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from dago_cli.config.variables import model_variables
from dago_cli.core.errors import DagoError, ProjectError
from dago_cli.core.mcp import McpServer
from dago_cli.core.secret import hide_api_keys
from dago_cli.mcp_servers.local import local_servers
from dago_cli.project.load.loader import load_project
from dago_cli.runtime.blueprint import Blueprint
from dago_cli.runtime.harness import Graph, open_graph
from dago_cli.runtime.models.chat import Models, make_models
from dago_cli.studio.launch import ENV_VARIABLE, PROJECT_VARIABLE, studio_blueprint

_log = logging.getLogger(__name__)


@asynccontextmanager
async def make_graph() -> AsyncIterator[Graph]:
    """The server calls this for every run, and that is how edits are picked up."""
    try:
        async with open_graph(*await asyncio.to_thread(_read_project)) as graph:
            yield graph
    except DagoError as error:
        problems = error.problems if isinstance(error, ProjectError) else ()
        lines = [error.message, *(f"{p.place}: {p.message}" for p in problems), error.hint]
        # Studio shows only the text of an error, and only of some kinds.
        raise ValueError(hide_api_keys(" ".join(filter(None, lines)))) from None


def _read_project() -> tuple[Blueprint, Models, list[McpServer]]:
    folder = Path(os.environ[PROJECT_VARIABLE])
    project = load_project(folder, env=os.environ.get(ENV_VARIABLE) or None)
    blueprint = studio_blueprint(project.spec)
    models = make_models(blueprint, model_variables(folder, _log.debug))
    urls = (grant.url for role in blueprint.roles for grant in role.grants)
    return blueprint, models, local_servers(urls)
