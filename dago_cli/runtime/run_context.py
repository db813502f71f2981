"""What belongs to one run. Runs share a compiled graph, whose parts look this up at each use."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from deepagents.backends.protocol import BackendProtocol
from langchain_core.messages import AnyMessage
from langgraph.config import get_config

from dago_cli.core.limits import Limits
from dago_cli.runtime.hooks import Hooks
from dago_cli.runtime.mcp.sessions import Sessions

if TYPE_CHECKING:
    from dago_cli.runtime.sandbox.shell import Shell

# LangGraph passes its config on to subagents, and stores no key that starts like this.
CONTEXT_KEY = "__dago_run"


@dataclass
class RunContext:
    """The state of one run.

    `routes` are the mounted folders, and `translated` is the cache of `ProviderFormat`.
    """

    hooks: Hooks
    sessions: Sessions
    routes: dict[str, BackendProtocol]
    steps: int = 0
    limits: Limits = field(default_factory=Limits, kw_only=True)
    shell: Shell | None = None
    sandbox_turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    reached: set[str] = field(default_factory=set)  # the models whose address has answered
    translated: dict[tuple[object, ...], tuple[AnyMessage, AnyMessage]] = field(
        default_factory=dict
    )


def this_run() -> RunContext:
    context: RunContext = get_config()["configurable"][CONTEXT_KEY]
    return context


def call_key(call_id: str | None) -> str:
    """The key of the tool call that is being made. Its id alone may come again in the thread."""
    return f"{get_config()['metadata']['langgraph_checkpoint_ns']}:{call_id}"
