"""Whether dago's own workspace can run an agent. No model is called."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

from dago_cli.config.variables import model_variables
from dago_cli.core.agent import AgentSpec, Health
from dago_cli.core.errors import DagoError, MissingExtraError
from dago_cli.core.tools import tools_by_file
from dago_cli.core.urls import url_key
from dago_cli.runtime.blueprint import make_blueprint
from dago_cli.runtime.model_providers import (
    missing_for,
    require_known_provider,
    split_model,
)
from dago_cli.runtime.refused_settings import refused_settings
from dago_cli.service.service import Host


def read_health(host: Host, spec: AgentSpec) -> Health | None:
    """None if all is well but for the MCP servers, which only the `local` extra can ask."""
    problems = _problems(spec)
    tools = [tool for listed in tools_by_file(spec.files).values() for tool in listed]
    urls = {url_key(tool.url): tool.url for tool in tools}
    try:
        servers = host.registry.check(sorted(urls.values())) if urls else ()
    except MissingExtraError:
        return Health(False, problems=problems) if problems else None
    required = {url_key(tool.url) for tool in tools if not tool.optional}
    dispensable = {url_key(server.url) for server in host.registry.list()} - required
    servers_ok = all(server.ok or url_key(server.url) in dispensable for server in servers)
    return Health(servers_ok and not problems, servers, problems)


def missing_here(spec: AgentSpec, folder: Path) -> tuple[str, ...]:
    """The extra, packages and keys that this machine lacks. Keys are looked for from `folder`."""
    if _problems(spec):
        return ()
    if not find_spec("deepagents"):
        return (MissingExtraError("Running an agent on this machine", "local").message,)
    try:
        variables = model_variables(folder, lambda warning: None)
    except DagoError as error:
        return (_sentence(error),)
    by_provider = {split_model(model)[0]: model for model in reversed(_models(spec))}
    missing = (missing_for(model, variables) for model in by_provider.values())
    return tuple(_sentence(error) for error in missing if error)


def _problems(spec: AgentSpec) -> tuple[str, ...]:
    """What would stop a run on any machine."""
    try:
        for model in _models(spec):
            require_known_provider(model)
    except DagoError as error:
        return (_sentence(error),)
    return refused_settings(spec)


def _models(spec: AgentSpec) -> list[str]:
    roles = make_blueprint(spec).roles
    named = (model for role in roles for model in (role.model, role.model_settings.fallback))
    return list(dict.fromkeys(filter(None, named)))


def _sentence(error: DagoError) -> str:
    return f"{error.message} {error.hint or ''}".strip()
