"""Keeping approvals true when an agent's tools change in the middle of a turn."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    InterruptOnConfig,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.types import Command

from dago_cli.core.files import digest_json
from dago_cli.core.mcp import hide_server_secrets
from dago_cli.core.runs import NOT_RUN
from dago_cli.runtime.blueprint import Role
from dago_cli.runtime.middleware.whole_replies import FLAWS, reply_with
from dago_cli.runtime.run_context import this_run

STAMP = "dago_tools"
CHANGED = f"{NOT_RUN} the agent's tools or approvals changed while this call waited."


class Guard(AgentMiddleware):
    """Runs a call only if it is whole, and under the wiring that it was made under.

    The harness matches decisions to calls by position and by today's gates. After a redeploy a
    rejected call whose gate is gone would run, and an approval could land on another call or
    server. So each message is stamped with what its calls meant, and a changed meaning runs none.
    """

    def __init__(self, role: Role) -> None:
        self._gated = role.gated
        self._targets = {grant.alias: (grant.name, grant.url) for grant in role.grants}

    def gates(self) -> dict[str, bool | InterruptOnConfig]:
        """The harness's `interrupt_on`."""
        gate = InterruptOnConfig(
            allowed_decisions=["approve", "reject"], when=lambda request: not self._refusal(request)
        )
        # Never empty, so that the step at which a thread paused exists in every revision.
        return {"task": False, **dict.fromkeys(self._gated, gate)}

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        response = await handler(request)
        for message in response.result:
            if isinstance(message, AIMessage) and message.tool_calls:
                message.response_metadata[STAMP] = self._meaning(message)
        return response

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]],
    ) -> ToolMessage | Command[Any]:
        call = request.tool_call
        if refusal := self._refusal(request):
            return ToolMessage(refusal, name=call["name"], tool_call_id=call["id"], status="error")
        result = await handler(request)
        if isinstance(result, ToolMessage) and result.status == "error":
            result.content = hide_server_secrets(result.text, this_run().sessions.servers)
        return result

    def _refusal(self, request: ToolCallRequest) -> str | None:
        asked = reply_with(request)
        if flaw := asked.response_metadata.get(FLAWS, {}).get(request.tool_call["id"]):
            return str(flaw)
        return None if asked.response_metadata.get(STAMP) == self._meaning(asked) else CHANGED

    def _meaning(self, message: AIMessage) -> str:
        names = [call["name"] for call in message.tool_calls]
        return digest_json([[name, self._targets.get(name), name in self._gated] for name in names])
