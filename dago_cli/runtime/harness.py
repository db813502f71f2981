"""Building the `deepagents` graph that a blueprint describes."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from deepagents import SubAgent, create_deep_agent
from deepagents.backends import CompositeBackend, StateBackend, StoreBackend
from deepagents.backends.protocol import BackendProtocol
from deepagents.middleware.skills import SkillsMiddleware
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from langchain_core.tools import BaseTool
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Checkpointer

from dago_cli.core.files import Files
from dago_cli.core.mcp import McpServer
from dago_cli.runtime.blueprint import GENERAL_PURPOSE, Blueprint, Grant, Role
from dago_cli.runtime.dialect import Dialect
from dago_cli.runtime.guard import Guard
from dago_cli.runtime.hooks import Hooks
from dago_cli.runtime.models import Models
from dago_cli.runtime.steps import Steps
from dago_cli.runtime.tools import Toolbox

Graph = CompiledStateGraph[Any, Any, Any, Any]

# Python would print these libraries' warnings unasked, and they quote skills and replies raw.
for _name in ("deepagents", "langchain", "langchain_core", "langchain_openai", "langgraph"):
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
    toolbox = Toolbox(servers, hooks)
    try:
        tools = await toolbox.load({grant for role in blueprint.roles for grant in role.grants})
        graph = _build(blueprint, models, servers, tools, checkpointer, hooks)
        # LangGraph's own limit counts several nodes for each step, and must not come first.
        yield graph.with_config(recursion_limit=2**31) if hooks.max_steps else graph
    finally:
        await toolbox.close()


def _build(
    blueprint: Blueprint,
    models: Models,
    servers: Sequence[McpServer],
    tools: Mapping[Grant, BaseTool],
    checkpointer: Checkpointer,
    hooks: Hooks,
) -> Graph:
    backend = _backend(blueprint.files, hooks.memories)
    steps = Steps(hooks)

    def wiring(role: Role) -> Any:
        """Spelt out for every role: what is left out, the harness inherits or drops."""
        guard = Guard(role, servers)
        skills = [_FreshSkills(backend=backend, sources=[role.skills])] if role.skills else []
        return {
            "model": models[role.model],
            "tools": [tools[grant] for grant in role.grants],
            "interrupt_on": guard.gates(),
            "skills": [role.skills] if role.skills else None,
            "middleware": [steps, guard, Dialect(role, models[role.model]), *skills],
        }

    subagents: dict[str, SubAgent] = {
        GENERAL_PURPOSE: GENERAL_PURPOSE_SUBAGENT | wiring(blueprint.agent)
    }
    for role in blueprint.subagents:
        named = {"name": role.name, "description": role.description, "system_prompt": role.prompt}
        subagents[role.name] = named | wiring(role)
    return create_deep_agent(
        system_prompt=blueprint.agent.prompt,
        subagents=list(subagents.values()),
        backend=backend,
        checkpointer=checkpointer,
        **wiring(blueprint.agent),
    )


def _backend(files: Files, memories: BackendProtocol | None) -> BackendProtocol:
    """The thread's own files, and the deployed ones from memory. Neither has a disk or a shell."""
    routes: dict[str, BackendProtocol] = {} if memories is None else {"/memories/": memories}
    for folder in ("skills/", "subagents/"):
        routes[f"/{folder}"] = held = StoreBackend(
            store=InMemoryStore(), namespace=lambda _: ("files",)
        )
        held.upload_files(
            [
                (f"/{path.removeprefix(folder)}", content)
                for path, content in files.items()
                if path.startswith(folder)
            ]
        )
    return CompositeBackend(default=StateBackend(), routes=routes)


class _FreshSkills(SkillsMiddleware):
    """Lists the skills on every turn, not once a thread, so that a redeploy reaches old threads."""

    @property
    def name(self) -> str:
        return SkillsMiddleware.__name__  # takes the place of the harness's own

    async def abefore_agent(self, state: Any, runtime: Any, config: Any) -> Any:  # type: ignore[override]
        return await super().abefore_agent(state | {"skills_metadata": None}, runtime, config)
