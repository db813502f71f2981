"""LangChain's JSON of messages and pauses, which LangSmith sends and dago's own service stores."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dago_cli.core import limits
from dago_cli.core.documents import Json, objects, section
from dago_cli.core.runs import (
    FAILED,
    Decision,
    Interrupt,
    Remark,
    ToolCall,
    Turn,
)
from dago_cli.core.usage import Tokens
from dago_cli.workspace.runs import Answers

INTERRUPT = "__interrupt__"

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


def subagent_of(reply: Json) -> str:
    """The name of the subagent that gave this reply."""
    return str(reply.get("name") or "subagent")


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


def last_turn(messages: Sequence[Json]) -> Turn:
    results = {str(m.get("tool_call_id")): m for m in messages if role_of(m) == "tool"}
    said = [m for m in messages[turn_start(messages) :] if role_of(m) == "ai"]
    return Turn(
        number=sum(role_of(message) == "human" for message in messages),
        response=next(filter(None, map(text_of, reversed(said))), ""),
        calls=tuple(_with_result(c, results.get(str(c.id))) for m in said for c in calls_of(m)),
        cut_short=not said or bool(calls_of(said[-1])),
        said=tuple(filter(None, map(text_of, said))),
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
    known = (*FAILED, "cancelled", "step_limit", *limits.NAMES)
    return str(code) if code in known else "run_failed"


def write_answers(answers: Answers) -> dict[str, Any]:
    """A `resume` value by interrupt id."""
    return {key: {"decisions": list(map(write_decision, given))} for key, given in answers.items()}


def write_decision(decision: Decision) -> dict[str, str]:
    if isinstance(decision, Remark):
        return {"type": decision.kind, "message": decision.message}
    return {"type": "approve" if decision else "reject"}
