"""Running the harness on a thread's checkpoints, and reporting what it does."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing
from contextvars import Context
from typing import Any

from langgraph.types import Checkpointer, Command
from langsmith import get_tracing_context, set_runtime_overrides, tracing_context

from dago_cli.core.errors import DagoError
from dago_cli.core.mcp import McpServer
from dago_cli.core.runs import NO_REPLY, Started
from dago_cli.runtime.blueprint import Blueprint
from dago_cli.runtime.failures import first_cause
from dago_cli.runtime.harness import open_graph
from dago_cli.runtime.hooks import Hooks
from dago_cli.runtime.meter import metered
from dago_cli.runtime.models.chat import Models
from dago_cli.runtime.reporter import Report, Reporter

_starting = threading.Lock()
_loops: list[asyncio.AbstractEventLoop] = []


async def _note_span(
    on_a_thread: Callable[..., Awaitable[Any]],
    context: Context,
    note: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Do LangSmith's bookkeeping on the loop if tracing is off, since it then sends nothing."""
    if get_tracing_context(context)["enabled"] is False:
        return context.run(note, *args, **kwargs)
    return await on_a_thread(context, note, *args, **kwargs)


# It would go to another thread and back twice for each middleware at each step.
set_runtime_overrides(aio_to_thread=_note_span)


def in_background(work: Coroutine[Any, Any, None]) -> Callable[[], object]:
    """Start the work, and return the function that cancels it.

    All runs share one loop, because providers cache HTTP clients that are bound to theirs.
    """
    with _starting:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            threading.Thread(target=_loops[0].run_forever, name="dago-runs", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, _loops[0]).cancel


async def execute(
    blueprint: Blueprint,
    models: Models,
    servers: Sequence[McpServer],
    *,
    checkpointer: Checkpointer,
    thread_id: str,
    run_id: str | None = None,
    messages: Sequence[Mapping[str, Any]] = (),
    resume: Mapping[str, Any] | None = None,
    hooks: Hooks,
    reporter: Reporter,
) -> AsyncGenerator[Report, None]:
    """Run the agent, and report what it does.

    The first report, `Started`, comes when all is ready and the thread is still untouched.
    With the `run_id` of a run that broke off, it goes on from that run's last checkpoint.
    """
    metadata = {"run_id": run_id} if run_id else {}
    servers = [server.for_thread(thread_id, hooks.owner) for server in servers]
    async with open_graph(blueprint, models, servers, checkpointer, hooks) as graph:
        yield Started()
        # LANGSMITH_TRACING is often left on in a shell, and would upload every conversation.
        with tracing_context(enabled=False):
            stream: Any = graph.astream(
                Command(resume=dict(resume)) if resume else {"messages": list(messages)},
                {"configurable": {"thread_id": thread_id}, "metadata": metadata},
                stream_mode=["values", "updates", "messages", "custom"],
                subgraphs=True,
                durability="sync",
            )
            stream = metered(stream, blueprint.limits, hooks.spent)
            try:
                async with aclosing(stream):
                    async for part in stream:
                        for report in reporter.take(*part):
                            yield report
            except Exception as failure:
                cause = first_cause(failure)
                if isinstance(cause, DagoError) and cause.code in NO_REPLY:
                    for step in reporter.unfinished_steps():
                        yield step
                raise
