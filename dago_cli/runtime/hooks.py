"""What the caller of the harness may add to a run. Importing this needs no extra."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.limits import Spent
from dago_cli.core.mcp import McpTool
from dago_cli.core.owners import OPERATORS, Owner
from dago_cli.runtime.blueprint import Grant
from dago_cli.runtime.file_store import FilesInMemory, FileStore

if TYPE_CHECKING:
    from deepagents.backends.protocol import BackendProtocol


@dataclass(frozen=True)
class McpCall:
    """One call of an MCP tool.

    `key` is unique in its thread, and the same when a recovered run comes to the call again.

    It is `repeatable` if its server marks the tool as read-only or idempotent.
    """

    key: str
    grant: Grant
    arguments: Mapping[str, Any]
    repeatable: bool


@dataclass(frozen=True)
class ToolResult:
    """What a tool gave. `content` is text, or LangChain's content blocks as plain JSON."""

    content: str | list[dict[str, Any]]
    failed: bool = False


MAY_HAVE_RUN = "The call may have taken effect. Find out whether it did before you make it again."
OUTCOME_UNKNOWN = ToolResult(f"The reply was lost, so the outcome is unknown. {MAY_HAVE_RUN}", True)

Send = Callable[[], Awaitable[ToolResult]]


async def _let_through() -> None:
    pass


async def _just_send(call: McpCall, send: Send) -> ToolResult:
    return await send()


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """The caller's limits, stores and callbacks for one run.

    All of it holds for subagents too. Whatever a hook raises ends the run.

    `max_steps` bounds the model calls, and `memories` is mounted at /memories/. `gate` is awaited
    before each model call and tool call. `around_call` gives the result of each MCP call and
    command, and neither is made unless it awaits `send`.

    A server is not asked for its tools if `definitions` has all that are granted. A `durable` run
    waits longer for a model that is down.
    """

    max_steps: int | None = None
    spent: Spent = field(default_factory=Spent)  # against the agent's limits; the run adds to it
    before_step: Callable[[], Awaitable[None]] = _let_through  # before each model call
    durable: bool = False
    steps_taken: int = 0  # by the run before it was recovered
    never_calls: Sequence[CallPattern] = ()  # the run ends at one of these, which is not made
    owner: Owner = OPERATORS  # of the thread, and so of `memories`
    memories: BackendProtocol | None = None
    files: FileStore = field(default_factory=FilesInMemory)  # the thread's /workspace
    no_shell: bool = False  # nothing is run or installed, although `execute` is offered
    gate: Callable[[], Awaitable[None]] = _let_through
    around_call: Callable[[McpCall, Send], Awaitable[ToolResult]] = _just_send
    definitions: Mapping[Grant, McpTool] = field(default_factory=dict)
