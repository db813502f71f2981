"""What the model is told of its run, besides the agent's own instructions."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import SystemMessage

from dago_cli.core.owners import Owner
from dago_cli.core.thread_files import WORKSPACE
from dago_cli.runtime.run_context import this_run

_MEMORY = """\
## Memory

Files under /memories/ outlast this conversation, and {readers}. Look there with `ls` when \
something from an earlier conversation could help. Write there what should be remembered, and \
never a secret. Any other file that you write stays in this conversation."""

_NO_MEMORY = "## Memory\n\nYou remember nothing past this conversation."

_SANDBOX = """\
## Sandbox

`execute` runs a command in /workspace, which holds this conversation's files, those that the user \
gave among them. Only what is there is kept, so save your results there. /skills is read-only. \
There is no network, nothing can be installed, and no process outlasts its command."""

_GIVEN_FILES = "## Files\n\nThe user has given you files. They are in /workspace/."

# The harness's own text says how to run a skill's scripts, and not every agent has a shell.
SKILLS_PROMPT = """\
## Skills

A skill is a folder with instructions for one kind of task. When one fits the task, read its \
SKILL.md with `read_file` and `limit=1000`, and follow it. Read the other files of its folder, by \
their absolute paths, as you need them.

{skills_locations}{skills_load_warnings}

{skills_list}"""


class PromptNotes(AgentMiddleware):
    """Tells the model of its memory and files, and of the optional tools whose server is down."""

    def __init__(self, unavailable: Collection[str], *, sandboxed: bool) -> None:
        self._unavailable = unavailable
        self._sandboxed = sandboxed
        self._text = f"\n\n{_SANDBOX}" if sandboxed else ""
        if unavailable:
            names = ", ".join(f"`{name}`" for name in sorted(unavailable))
            self._text += (
                f"\n\n## Unavailable tools\n\nYou cannot use {names} now, because the server is "
                "down. If the task needs such a tool, say so, and do not make up its result."
            )

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        memory = _memory_of(this_run().hooks.owner)
        text = f"{request.system_prompt or ''}\n\n{memory}{self._text}".lstrip("\n")
        if not self._sandboxed and WORKSPACE in this_run().routes:
            text += f"\n\n{_GIVEN_FILES}"
        tools = [t for t in request.tools if isinstance(t, dict) or t.name not in self._unavailable]
        return await handler(request.override(system_message=SystemMessage(text), tools=tools))


def _memory_of(owner: Owner) -> str:
    if owner.user:
        return _MEMORY.format(readers="only this user's conversations see them")
    return _NO_MEMORY if owner.app else _MEMORY.format(readers="everyone who uses you shares them")
