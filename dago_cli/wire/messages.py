"""The JSON of messages, pauses and threads, the same on every workspace."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dago_cli.core.documents import Json, objects, section
from dago_cli.core.errors import DagoError
from dago_cli.core.replies import unfinished
from dago_cli.core.runs import (
    FAILED,
    Decision,
    Interrupt,
    Remark,
    Thread,
    ThreadStatus,
    ToolCall,
    Turn,
)
from dago_cli.core.usage import Tokens
from dago_cli.workspace.runs import Answers

# LangGraph's words for a thread's status, and dago's.
STATUSES: Mapping[str, ThreadStatus] = {
    "busy": "running",
    "interrupted": "paused",
    "error": "failed",
    "idle": "idle",
}
WIRE_STATUSES = {ours: theirs for theirs, ours in STATUSES.items()}

INTERRUPT = "__interrupt__"
# In a run's metadata: the pause that its decisions are meant for. Only `dago serve` reads it.
MEANT_FOR = "dago_interrupt_id"

NEVER_CALLS = "never-calls"  # how `dago serve` says that a run may name calls to hold back
RETRY = "retry"  # and that a failed run can be taken on

RUN_HEADER = "Dago-Run"  # `dago serve` names the run of a stream, so that it can be joined again

_ROLES = {
    **dict.fromkeys(("ai", "assistant", "AIMessage", "AIMessageChunk"), "ai"),
    **dict.fromkeys(("human", "user", "HumanMessage"), "human"),
    **dict.fromkeys(("tool", "ToolMessage"), "tool"),
}


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def role_of(message: Json) -> str | None:
    return _ROLES.get(str(message.get("type") or message.get("role")))


def text_of(message: Json) -> str:
    """The text that is meant for the user: no reasoning, no images."""
    content = message.get("content")
    blocks = content if isinstance(content, list) else [content]
    parts = (
        b.get("text") if isinstance(b, dict) and b.get("type") == "text" else b for b in blocks
    )
    return "".join(part for part in parts if isinstance(part, str))


def calls_of(message: Json, subagent: str | None = None) -> list[ToolCall]:
    calls = objects(message.get("tool_calls"))
    return [read_call(call, subagent) for call in calls if call.get("name")]


def read_call(call: Json, subagent: str | None = None) -> ToolCall:
    args = call.get("args")
    shown = args if isinstance(args, dict) else {"input": args} if args else {}
    return ToolCall(str(call.get("name")), shown, str(call.get("id") or "") or None, subagent)


def tokens_of(message: Json) -> Tokens:
    """A message's tokens, from LangChain's `usage_metadata`. A missing count is zero."""
    about, usage = section(message, "response_metadata"), section(message, "usage_metadata")
    cache = section(usage, "input_token_details")
    model = (about.get("model_provider"), about.get("model_name") or about.get("model"))
    numbers = (
        *(usage.get("input_tokens"), usage.get("output_tokens")),
        *(cache.get("cache_read"), cache.get("cache_creation")),
    )
    return Tokens(
        ":".join(part for part in model if isinstance(part, str)),
        *(number if isinstance(number, int) else 0 for number in numbers),
    )


def tokens_of_piece(piece: Json, about: Json) -> Tokens | None:
    """The tokens of a streamed piece. If it names no model, the frame's metadata does."""
    if not (piece.get("usage_metadata") and "ls_provider" in about):
        return None
    return replace(
        tokens_of(piece), model=f"{about['ls_provider']}:{about.get('ls_model_name', '')}"
    )


def no_answer(last: Json) -> DagoError | None:
    """Why a turn's last message is no answer, although a hosted harness ends its run there."""
    if role_of(last) != "ai" or last.get("tool_calls"):
        return None
    failure = unfinished(section(last, "response_metadata"))
    if not failure and last.get("invalid_tool_calls"):
        return DagoError(
            "The model's last call was unreadable, and was not made.", code="run_failed"
        )
    return failure


def turn_start(messages: Sequence[Json]) -> int:
    """The place after the last prompt."""
    return max((i + 1 for i, m in enumerate(messages) if role_of(m) == "human"), default=0)


def read_interrupts(value: Any) -> tuple[Interrupt, ...]:
    """The interrupts in a stream's list, or in a thread's lists by task."""
    lists = value.values() if isinstance(value, dict) else [value]
    return tuple(_interrupt(item) for items in lists for item in objects(items))


def _interrupt(item: Json) -> Interrupt:
    value = item.get("value", item)
    parts = objects(value if isinstance(value, list) else [value]) or [{"message": value}]
    calls = tuple(read_call(c) for part in parts for c in objects(part.get("action_requests")))
    message = "\n".join(dict.fromkeys(filter(None, map(_wish, parts))))
    if not (calls or message):
        message = "It waits for something that dago cannot give."
    choices = {
        str(rule.get("action_name") or rule.get("name")): tuple(map(str, allowed))
        for part in parts
        for rule in objects(part.get("action_requests")) + objects(part.get("review_configs"))
        if isinstance(allowed := rule.get("allowed_decisions"), list)
    }
    return Interrupt(str(item.get("id") or ""), calls, message, choices)


def _wish(part: Json) -> str:
    message, url = str(part.get("message") or ""), part.get("auth_url")
    return f"{message}\nSign in at {url}".strip() if url else message


def read_status(document: Json) -> ThreadStatus:
    """A thread's status. One that is missing or unknown counts as idle."""
    return STATUSES.get(str(document.get("status")).lower(), "idle")


def read_thread(thread_id: str, document: Json) -> Thread:
    status = read_status(document)
    values = document.get("values")
    turn = None
    if isinstance(values, dict):
        messages = objects(values.get("messages"))
        results = {str(m.get("tool_call_id")): m for m in messages if role_of(m) == "tool"}
        said = [m for m in messages[turn_start(messages) :] if role_of(m) == "ai"]
        turn = Turn(
            number=sum(role_of(message) == "human" for message in messages),
            response=next(filter(None, map(text_of, reversed(said))), ""),
            calls=tuple(_with_result(c, results.get(str(c.id))) for m in said for c in calls_of(m)),
            cut_short=not said or bool(calls_of(said[-1])),
            unfinished=no_answer(said[-1]) if said else None,
            said=tuple(filter(None, map(text_of, said))),
        )
    interrupts = read_interrupts(document.get("interrupts")) if status == "paused" else ()
    return Thread(
        id=thread_id,
        agent_id=str(document.get("agent_id") or "") or None,
        status=status,
        turn=turn,
        interrupts=interrupts,
        waiting={interrupt.id: len(interrupt.calls) for interrupt in interrupts},
        error=error_text(document["error"]) if document.get("error") else None,
        error_code=error_code(document.get("error")),
        test=section(document, "metadata").get("is_test_run") is True,
    )


def _with_result(call: ToolCall, message: Json | None) -> ToolCall:
    if message is None:
        return call
    return replace(call, result=text_of(message), failed=message.get("status") == "error")


def error_text(error: Any) -> str:
    if isinstance(error, dict):
        error = error.get("message") or error.get("detail") or error.get("error")
    return str(error or "the workspace gives no reason")


def error_code(error: Any) -> str:
    code = error.get("code") if isinstance(error, dict) else None
    return str(code) if code in (*FAILED, "cancelled", "step_limit") else "run_failed"


def write_answers(answers: Answers) -> dict[str, Any]:
    """A `resume` value by interrupt id."""
    return {key: {"decisions": list(map(_decision, given))} for key, given in answers.items()}


def _decision(decision: Decision) -> dict[str, str]:
    if isinstance(decision, Remark):
        return {"type": decision.kind, "message": decision.message}
    return {"type": "approve" if decision else "reject"}
