"""The `Agents` protocol on LangSmith."""

from __future__ import annotations

from dataclasses import replace

from dago_cli.core.agent import AgentSpec, Observed, model_settings_by_file
from dago_cli.core.change import Lowered
from dago_cli.core.fields import effective
from dago_cli.core.gates import files_gating_commands, tools_path
from dago_cli.core.limits import Limits
from dago_cli.core.model_settings import PREFIX
from dago_cli.core.subagent_tools import written_out
from dago_cli.core.subagents import subagent_names
from dago_cli.core.tool_urls import has_masked_urls, with_whole_urls
from dago_cli.core.tools import read_tools, tools_by_file
from dago_cli.manifest.agents import ManifestAgents
from dago_cli.manifest.trees import Trees
from dago_cli.providers.langsmith import fleet
from dago_cli.providers.langsmith.session import Session


class RemoteAgents(ManifestAgents):
    def __init__(self, trees: Trees, session: Session) -> None:
        super().__init__(trees)
        self._session = session

    def lower(self, spec: AgentSpec, agent: Observed | None) -> Lowered:
        if has_masked_urls(spec.files):
            from dago_cli.providers.langsmith.registry import RemoteRegistry

            servers = RemoteRegistry(self._session).list()
            spec = replace(spec, files=with_whole_urls(spec.files, servers))
        lowered, session = _with_run_settings_judged(super().lower(spec, agent)), self._session
        if not spec.revision:  # a rollback restores exactly
            lowered = lowered._replace(
                blockers=(*lowered.blockers, *_new_unkept_gates(spec, agent))
            )
            written = _with_subagent_tools(lowered.spec, agent, inherits=not session.is_fleet)
            lowered = lowered._replace(spec=written)
        return fleet.lower(lowered, agent, session.target.endpoint) if session.is_fleet else lowered


def _new_unkept_gates(spec: AgentSpec, agent: Observed | None) -> list[str]:
    """Refuse a gate on the shell, unless someone has set it on LangSmith itself."""
    if effective(spec.settings, "backend.type") == "state":
        return []
    live = files_gating_commands(agent.files) if agent else []
    return [
        f"{path}: LangSmith does not promise that `execute` waits for approval. Deploy to another "
        "workspace, or remove the key and let commands run unasked."
        for path in files_gating_commands(spec.files)
        if path not in live
    ]


def _with_run_settings_judged(lowered: Lowered) -> Lowered:
    """Refuse model settings and limits, and warn that optional tools are not read."""
    fix = "Remove that, or keep it in the overlay of another environment."
    blockers = [
        f"{path}: LangSmith cannot hold {', '.join(f'`{PREFIX}{key}`' for key in values)}. "
        + (fix if path == "agent.json" else "Remove that.")
        for path, settings in model_settings_by_file(lowered.spec).items()
        if (values := settings.as_json())
    ]
    limits = Limits.read(lowered.spec.settings).as_json()
    blockers += [f"agent.json: LangSmith cannot enforce `limits.{name}`. {fix}" for name in limits]
    tools = tools_by_file(lowered.spec.files).values()
    has_optional = any(tool.optional for listed in tools for tool in listed)
    warnings = ["LangSmith does not read a tool's `optional`."] if has_optional else []
    return lowered._replace(
        blockers=(*lowered.blockers, *blockers), warnings=(*lowered.warnings, *warnings)
    )


def _with_subagent_tools(spec: AgentSpec, agent: Observed | None, *, inherits: bool) -> AgentSpec:
    """The spec with each subagent's tools and gates written out.

    A file that the agent lacks is not added where its absence means the same: the agent's tools
    if the API `inherits`, and otherwise none.
    """
    live = agent.files if agent else {}
    files = {**spec.files, **written_out(spec.files)}
    for name in subagent_names(spec.files):
        path = tools_path(name)
        if inherits:
            is_implied = path not in spec.files and not read_tools(live.get(path))
        else:
            lacks_file = name in subagent_names(live) and path not in live
            is_implied = lacks_file and not read_tools(files.get(path))
        if is_implied:
            files.pop(path, None)
    return replace(spec, files=files)
