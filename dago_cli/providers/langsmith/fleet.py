"""Where an agent behaves differently on Fleet than its files suggest. Nothing here does I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.change import Lowered
from dago_cli.core.fields import SCOPE
from dago_cli.core.files import Files
from dago_cli.core.tools import Tool, read_tools, tools_by_file
from dago_cli.core.urls import hide_url_secrets, is_builtin, url_key

_MANAGED = re.compile(
    r"(https://[^/?#]+)(?:/[^?#]*)?/v1/managed-tools/(?:servers|kits|gateways)/[^/?#]+/mcp(?:\?.*)?"
)


def is_provided(url: str, endpoint: str) -> bool:
    """Whether this is the built-in server, or a Managed Tool on the workspace's own host."""
    managed = _MANAGED.fullmatch(url_key(url))
    return is_builtin(url) or bool(managed and f"{url_key(endpoint)}/".startswith(f"{managed[1]}/"))


def lower(lowered: Lowered, agent: Observed | None, endpoint: str) -> Lowered:
    files = lowered.spec.files
    defaults_off = _defaults_turned_off(agent.files if agent else {}, files, endpoint)
    return lowered._replace(
        spec=_with_scope(lowered.spec, agent),
        risks=(*lowered.risks, *defaults_off),
    )


def _with_scope(spec: AgentSpec, agent: Observed | None) -> AgentSpec:
    """The spec with the scope that a computer needs. Where it gives none, the agent's stays."""
    if spec.settings.get("backend.type") != "computer_environment" or SCOPE in spec.settings:
        return spec
    scope = agent.settings.get(SCOPE) if agent else "thread"
    return replace(spec, settings={**spec.settings, SCOPE: scope}) if scope else spec


def _defaults_turned_off(old: Files, new: Files, endpoint: str) -> Iterator[str]:
    """A risk for each new `false` rule on one of Fleet's own tools, which may ask by default."""
    for path, tools in tools_by_file(new).items():
        unruled = {tool.key for tool in read_tools(old.get(path)) if not tool.has_rule}
        for tool in tools:
            is_off = tool.has_rule and not tool.needs_approval
            if is_off and tool.key in unruled and is_provided(tool.url, endpoint):
                yield (
                    f"Approval removed: {_label(tool)} may ask by default, "
                    f"and `false` in {path} makes it run unasked."
                )


def _label(tool: Tool) -> str:
    return f"{tool.name} from {hide_url_secrets(tool.url)}"
