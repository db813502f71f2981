"""What the model is told of its run, besides the agent's own instructions."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import SystemMessage

_MEMORY = """\
## Memory

Files under /memories/ outlast this conversation, and everyone who uses you shares them. Look \
there with `ls` when something from an earlier conversation could help. Write there what should be \
remembered, and never a secret. Any other file that you write stays in this conversation."""

# The harness's own text says how to run a skill's scripts, and a run here has no shell.
SKILLS_PROMPT = """\
## Skills

A skill is a folder with instructions for one kind of task. When one fits the task, read its \
SKILL.md with `read_file` and `limit=1000`, and follow it. Read the other files of its folder, by \
their absolute paths, as you need them.

{skills_locations}{skills_load_warnings}

{skills_list}"""


class Briefing(AgentMiddleware):
    """Tells the model of its memory, and of the optional tools whose server is down."""

    def __init__(self, unavailable: Collection[str]) -> None:
        self._unavailable = unavailable
        self._text = _MEMORY
        if unavailable:
            names = ", ".join(f"`{name}`" for name in sorted(unavailable))
            self._text += (
                f"\n\n## Unavailable tools\n\nYou cannot use {names} now, because the server is "
                "down. If the task needs such a tool, say so, and do not make up its result."
            )

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        system = SystemMessage(f"{request.system_prompt or ''}\n\n{self._text}".lstrip("\n"))
        tools = [t for t in request.tools if isinstance(t, dict) or t.name not in self._unavailable]
        return await handler(request.override(system_message=system, tools=tools))
