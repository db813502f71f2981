"""Whether dago's own workspace can run an agent. No model is called."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from dago_cli.config.variables import model_variables
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import DagoError, MissingExtraError
from dago_cli.core.limits import Limits
from dago_cli.core.mcp import shown_url
from dago_cli.core.tools import tools_by_file
from dago_cli.core.urls import url_key
from dago_cli.runtime.blueprint import make_blueprint
from dago_cli.runtime.models.providers import (
    missing_for,
    require_known_provider,
    split_model,
)
from dago_cli.runtime.models.refused_settings import refused_settings
from dago_cli.runtime.sandbox.bubblewrap import sandbox_problem
from dago_cli.service.service import Service
from dago_cli.service.store import daily_costs
from dago_cli.wire.agents import AgentHealth, ServerCheck


def read_health(
    service: Service, specs: Mapping[str, AgentSpec], runs_in: Path | None
) -> tuple[AgentHealth, ...]:
    """The health of each agent, by its id. Only the `local` extra can ask MCP servers."""
    tools = {
        agent_id: [tool for listed in tools_by_file(spec.files).values() for tool in listed]
        for agent_id, spec in specs.items()
    }
    urls = {url_key(tool.url): tool.url for listed in tools.values() for tool in listed}
    try:
        checks = service.registry.check([*urls.values()]) if urls else ()
    except MissingExtraError:
        checks = ()
    asked = {url_key(check.url): check for check in checks}
    registered = {url_key(server.url) for server in service.registry.list()} if urls else set()

    def health(agent_id: str, spec: AgentSpec) -> AgentHealth:
        problems = _problems(spec) + (missing_here(spec, runs_in) if runs_in else ())
        own = {url_key(tool.url): tool.url for tool in tools[agent_id]}
        if own and not asked:
            return AgentHealth(agent_id, False if problems else None, (), problems)
        required = {url_key(tool.url) for tool in tools[agent_id] if not tool.optional}
        servers_ok = all(asked[key].ok or key in registered - required for key in own)
        # A key that only reads is told this too, and a project's URL may hold a token.
        servers = (
            ServerCheck(shown_url(own[key]), asked[key].ok, asked[key].error, asked[key].login)
            for key in sorted(own)
        )
        limit = Limits.read(spec.settings).daily_cost
        spent = limit is not None and daily_costs.today(service.database, agent_id) >= limit
        return AgentHealth(agent_id, servers_ok and not problems, tuple(servers), problems, spent)

    return tuple(health(agent_id, spec) for agent_id, spec in specs.items())


def missing_here(spec: AgentSpec, folder: Path) -> tuple[str, ...]:
    """The extra, packages, keys and sandbox that this machine lacks. Keys come from `folder`."""
    if _problems(spec):
        return ()
    if not find_spec("deepagents"):
        return (MissingExtraError("Running an agent on this machine", "local").message,)
    try:
        variables = model_variables(folder, lambda warning: None)
    except DagoError as error:
        return (_sentence(error),)
    blueprint = make_blueprint(spec)
    by_provider = {split_model(model)[0]: model for model in reversed(blueprint.models)}
    missing = [missing_for(model, variables) for model in by_provider.values()]
    if blueprint.sandboxed:
        missing.append(sandbox_problem())
    return tuple(_sentence(error) for error in missing if error)


def _problems(spec: AgentSpec) -> tuple[str, ...]:
    """What would stop a run on any machine."""
    try:
        for model in make_blueprint(spec).models:
            require_known_provider(model)
    except DagoError as error:
        return (_sentence(error),)
    return refused_settings(spec)


def _sentence(error: DagoError) -> str:
    return f"{error.message} {error.hint or ''}".strip()
