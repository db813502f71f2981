"""A transcript's entries, from LangChain's messages."""

from __future__ import annotations

from collections.abc import Iterator

from dago_cli.core.documents import Json, objects
from dago_cli.core.runs import ToolCall
from dago_cli.core.threads import Entry
from dago_cli.wire import messages as wire


def entries_of(
    message: Json, calls: dict[str | None, ToolCall], *, nested: bool = False
) -> Iterator[Entry]:
    """The entries that one message makes.

    `calls` gathers the thread's calls by id, so that a result finds its own.

    A `nested` message is a subagent's, whose prompt is already in the call that it answers.
    """
    role, text = wire.role_of(message), wire.text_of(message)
    if role == "tool":
        unknown = ToolCall(str(message.get("name") or "tool"), {})
        call = calls.get(str(message.get("tool_call_id")), unknown)
        failed = message.get("status") == "error"
        text = " ".join(filter(None, [text, *_attachments(message)]))
        yield Entry(kind="result", text=text, call=call, failed=failed, subagent=call.subagent)
    elif role == "ai":
        subagent = wire.subagent_of(message) if nested else None
        if text:
            yield Entry(kind="reply", text=text, subagent=subagent)
        for call in wire.calls_of(message, subagent):
            calls[call.id] = call
            yield Entry(kind="call", call=call, subagent=subagent)
    elif not nested:
        yield Entry(kind="prompt", text=" ".join(filter(None, [text, *_attachments(message)])))


def _attachments(message: Json) -> list[str]:
    """A label for each block that is not text. Without it, a picture would read as empty."""
    blocks = objects(message.get("content"))
    return [f"[{b.get('mime_type') or b.get('type')}]" for b in blocks if b.get("type") != "text"]
