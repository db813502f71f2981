"""What a run needs besides its thread: the revision's blueprint, its models and the MCP servers."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dago_cli.config.variables import model_variables
from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import MissingExtraError
from dago_cli.core.mcp import McpServer
from dago_cli.runtime.blueprint import Blueprint, make_blueprint, server_for
from dago_cli.runtime.sandbox.bubblewrap import require_sandbox
from dago_cli.service.service import Service
from dago_cli.service.store import history
from dago_cli.service.store.agents import AgentStore
from dago_cli.workspace.agents import Warn

if TYPE_CHECKING:
    from dago_cli.runtime.models.chat import Models

_log = logging.getLogger(__name__)


class RunSetup(NamedTuple):
    """What the harness is built from."""

    blueprint: Blueprint
    models: Models
    servers: Sequence[McpServer]


def make_setup(
    service: Service, blueprint: Blueprint, folder: Path | None = None, warn: Warn = _log.debug
) -> RunSetup:
    """Raises whatever is known beforehand to stop a run. Keys are looked for from `folder`."""
    variables = model_variables(folder or Path.cwd(), warn)
    try:
        from dago_cli.runtime.models.chat import make_models
    except ImportError as cause:
        raise MissingExtraError("Running an agent on this machine", "local") from cause
    models = make_models(blueprint, variables)
    if blueprint.sandboxed:
        require_sandbox()
    urls = sorted({grant.url for role in blueprint.roles for grant in role.grants})
    servers = service.registry.list() if urls else ()
    for url in urls:
        server_for(url, servers)
    return RunSetup(blueprint, models, servers)


def blueprint_of(store: AgentStore, agent_id: str, revision: Mapping[str, Any]) -> Blueprint:
    return _blueprint(store, agent_id, revision["commit"], json.dumps(revision["document"]))


@lru_cache(maxsize=16)  # an agent's files can be 25 MiB, and many runs share them
def _blueprint(store: AgentStore, agent_id: str, commit: str, document: str) -> Blueprint:
    with store.database.read() as db:
        files = history.read_tree(db, agent_id, commit).files
    return make_blueprint(AgentSpec(fields.flatten(json.loads(document)), files))
