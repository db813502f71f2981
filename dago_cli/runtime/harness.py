"""Building the `deepagents` graph that a blueprint describes."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from deepagents import SubAgent, create_deep_agent
from deepagents.middleware.skills import SkillsMiddleware
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from dago_cli.core.files import digest_json
from dago_cli.core.mcp import McpServer, McpTool
from dago_cli.core.thread_files import WORKSPACE
from dago_cli.runtime.blueprint import GENERAL_PURPOSE, Blueprint, Grant, Role
from dago_cli.runtime.folders import Folders, mount
from dago_cli.runtime.given_files import GivenFiles
from dago_cli.runtime.hooks import Hooks
from dago_cli.runtime.mcp.sessions import Sessions
from dago_cli.runtime.middleware.guard import Guard
from dago_cli.runtime.middleware.prompt_notes import SKILLS_PROMPT, PromptNotes
from dago_cli.runtime.middleware.provider_format import ProviderFormat
from dago_cli.runtime.middleware.retries import Retries
from dago_cli.runtime.middleware.steps import Steps, counted_summaries
from dago_cli.runtime.middleware.thinking import StaleThinking
from dago_cli.runtime.middleware.whole_replies import WholeReplies
from dago_cli.runtime.models.chat import Models
from dago_cli.runtime.run_context import CONTEXT_KEY, RunContext
from dago_cli.runtime.tools import Unavailable, define_tools, make_tool

Graph = CompiledStateGraph[Any, Any, Any, Any]

# Python would print these libraries' warnings unasked, and they quote skills and replies raw.
for _name in (
    *("deepagents", "langchain", "langchain_core", "langgraph"),
    *("langchain_openai", "langchain_anthropic", "langchain_google_genai", "google_genai"),
):
    logging.getLogger(_name).addHandler(logging.NullHandler())


@asynccontextmanager
async def open_graph(
    blueprint: Blueprint,
    models: Models,
    servers: Sequence[McpServer],
    checkpointer: Checkpointer = None,
    hooks: Hooks | None = None,
) -> AsyncIterator[Graph]:
    """The graph for one run. Its MCP sessions and its count of steps last for the block."""
    hooks = hooks or Hooks()
    shell = None
    if blueprint.sandboxed and not hooks.no_shell:
        from dago_cli.runtime.sandbox.bubblewrap import require_sandbox
        from dago_cli.runtime.sandbox.packages import installed
        from dago_cli.runtime.sandbox.shell import Shell

        await asyncio.to_thread(require_sandbox)
        packages = await installed(blueprint.packages) if blueprint.packages else None
        shell = Shell(hooks.files, blueprint.files, packages)
    sessions = Sessions(servers)
    try:
        grants = {grant for role in blueprint.roles for grant in role.grants}
        tools = await define_tools(grants, hooks.definitions, sessions)
        recipe = _Recipe.of(blueprint, models, tools, no_shell=hooks.no_shell)
        graph = _compiled(recipe).copy({"checkpointer": checkpointer})
        routes = mount(blueprint.files, hooks.memories)
        context = RunContext(hooks, sessions, routes, hooks.steps_taken, limits=blueprint.limits)
        context.shell = shell
        if not shell and await hooks.files.call(lambda: bool(hooks.files.entries())):
            context.routes[WORKSPACE] = GivenFiles(hooks.files)
        # LangGraph's own limit counts several nodes for each step, and must not come first.
        config: RunnableConfig = {"configurable": {CONTEXT_KEY: context}, "recursion_limit": 2**31}
        yield graph.with_config(config)
    finally:
        if shell:
            await shell.close()
        await sessions.close()


@dataclass(frozen=True)
class _Recipe:
    """All that a graph is made of. `digest` stands for the parts that have no hash."""

    agent: Role
    subagents: tuple[Role, ...]
    sandboxed: bool
    no_shell: bool
    digest: str
    models: Models = field(compare=False)
    tools: Mapping[Grant, McpTool] = field(compare=False)

    @classmethod
    def of(
        cls, blueprint: Blueprint, models: Models, tools: Mapping[Grant, McpTool], *, no_shell: bool
    ) -> _Recipe:
        parts = [
            [[id(model.chat) for model in models[role.name]], [vars(tools[g]) for g in role.grants]]
            for role in blueprint.roles
        ]
        backend = blueprint.sandboxed, blueprint.sandboxed and no_shell
        return cls(
            blueprint.agent, blueprint.subagents, *backend, digest_json(parts), models, tools
        )


@lru_cache(maxsize=32)  # compiling costs as much as a short run
def _compiled(recipe: _Recipe) -> Graph:
    models = recipe.models
    backend = Folders()
    sandbox: list[Any] = []
    if recipe.sandboxed:
        from dago_cli.runtime.sandbox.backend import Commands
        from dago_cli.runtime.sandbox.folders import EarlierFiles, sandbox_folders

        backend, sandbox = sandbox_folders(no_shell=recipe.no_shell), [EarlierFiles(), Commands()]
    tools = {grant: make_tool(grant, definition) for grant, definition in recipe.tools.items()}

    def wiring(role: Role) -> Any:
        """Spelt out for every role: what is left out, the harness inherits or drops."""
        guard, model = Guard(role), models[role.name][0].chat
        retries = Retries(models[role.name], role.model_settings.timeout_seconds)
        summaries = counted_summaries(models[role.name], backend, retries)
        # Skills are listed from memory, so a turn that uses no file starts no sandbox.
        skills = [_FreshSkills(Folders(), role.skills)] if role.skills else []
        down = [g.alias for g in role.grants if isinstance(recipe.tools[g], Unavailable)]
        notes = PromptNotes(down, sandboxed=recipe.sandboxed)
        optional = [*skills, *sandbox]
        reading = [ProviderFormat(role), StaleThinking(), WholeReplies()]
        return {
            "model": model,
            "tools": [tools[grant] for grant in role.grants],
            "interrupt_on": guard.gates(),
            "skills": [role.skills] if role.skills else None,
            "middleware": [summaries, Steps(), notes, retries, guard, *reading, *optional],
        }

    subagents: dict[str, SubAgent] = {
        GENERAL_PURPOSE: GENERAL_PURPOSE_SUBAGENT | wiring(recipe.agent)
    }
    for role in recipe.subagents:
        named = {"name": role.name, "description": role.description, "system_prompt": role.prompt}
        subagents[role.name] = named | wiring(role)
    return create_deep_agent(
        system_prompt=recipe.agent.prompt,
        subagents=list(subagents.values()),
        backend=backend,
        **wiring(recipe.agent),
    )


class _FreshSkills(SkillsMiddleware):
    """Lists the skills on every turn, not once a thread, so that a redeploy reaches old threads."""

    def __init__(self, backend: Folders, folder: str) -> None:
        super().__init__(backend=backend, sources=[folder], system_prompt=SKILLS_PROMPT)

    @property
    def name(self) -> str:
        return SkillsMiddleware.__name__  # takes the place of the harness's own

    async def abefore_agent(self, state: Any, runtime: Any, config: Any) -> Any:  # type: ignore[override]
        return await super().abefore_agent(state | {"skills_metadata": None}, runtime, config)
