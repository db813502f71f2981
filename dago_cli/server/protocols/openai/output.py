"""A run as a response and its items."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

from dago_cli.core.documents import Json
from dago_cli.core.runs import Ended, ToolCall
from dago_cli.core.thread_files import WORKSPACE, ThreadFile
from dago_cli.core.usage import Tokens
from dago_cli.server.protocols.openai.errors import failure_of
from dago_cli.service.applications.calls import Outcome

# A client may send nothing but an item's id to say where a conversation stands.
ITEM_ID = re.compile(r"(?P<kind>msg|mcp|mcpr)_(?P<run>[0-9a-f-]{36})_(?P<place>[0-9]{1,9})")

_STATUSES = {"running": "in_progress", "paused": "completed"}


def run_id_of(response_id: str) -> str:
    return response_id.removeprefix("resp_") or response_id


def file_id_of(file: ThreadFile) -> str:
    return f"cfile_{sha256(file.path.encode(errors='replace')).hexdigest()[:32]}"


class Items:
    """Makes the output items of one run, and numbers each kind from 0."""

    def __init__(self, outcome: Outcome) -> None:
        self._run_id, self._agent = outcome.run.id, outcome.agent
        self._counts: Counter[str] = Counter()

    def message(self, content: Sequence[Json], status: str) -> Json:
        about = {"id": self._next_id("msg"), "type": "message", "role": "assistant"}
        return about | {"status": status, "content": content}

    def call(self, call: ToolCall, result: str, *, failed: bool) -> Json:
        item = self._about_call("mcp", "mcp_call", call)
        if failed:
            error = {"type": "mcp_tool_execution_error", "content": result}
            return {**item, "status": "failed", "error": error}
        return {**item, "status": "completed", "output": result}

    def approvals(self, end: Ended) -> list[Json]:
        waiting = (call for pause in end.interrupts for call in pause.calls)
        return [self._about_call("mcpr", "mcp_approval_request", call) for call in waiting]

    def _about_call(self, prefix: str, kind: str, call: ToolCall) -> Json:
        return {
            "id": self._next_id(prefix),
            "type": kind,
            "server_label": self._agent,
            "name": call.name,
            "arguments": json.dumps(dict(call.args), ensure_ascii=False),
        }

    def _next_id(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}_{self._run_id}_{self._counts[prefix] - 1}"


def text_part(text: str, annotations: Sequence[Json] = ()) -> Json:
    return {"type": "output_text", "text": text, "annotations": annotations, "logprobs": []}


def citations(outcome: Outcome) -> list[Json]:
    """The files that the run made, as annotations. A thread stands for a container."""
    return [
        {
            "type": "container_file_citation",
            "container_id": outcome.run.thread_id,
            "file_id": file_id_of(file),
            "filename": file.path.removeprefix(WORKSPACE).removeprefix("/"),
            "start_index": 0,
            "end_index": 0,
        }
        for file in outcome.files
    ]


def opening(outcome: Outcome) -> Json:
    """The response before it has any output."""
    return {
        "id": f"resp_{outcome.run.id}",
        "object": "response",
        "created_at": int(outcome.created_at.timestamp()),
        "model": outcome.agent,
        "status": "in_progress",
        "background": outcome.background,
        "conversation": {"id": outcome.run.thread_id},
        "output": [],
        "error": None,
        "incomplete_details": None,
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        **outcome.echo,
    }


def response(outcome: Outcome) -> Json:
    """The response from the transcript, which holds nothing of an attempt that was given up."""
    run = outcome.run
    more: dict[str, object] = {"status": _STATUSES.get(run.status, run.status)}
    if run.end:
        more["usage"] = _usage(run.usage)
    if failure := failure_of(run):
        # OpenAI's clients know a closed list of codes, so dago's is the type.
        more["error"] = {"code": "server_error", "type": failure.code, "message": failure.message}
    return {**opening(outcome), "output": _output(outcome), **more}


def _output(outcome: Outcome) -> list[Json]:
    items, output = Items(outcome), []
    replies = [entry for entry in outcome.run.entries if entry.is_own_reply]
    for entry in outcome.run.entries:
        if entry.is_own_reply:
            part = text_part(entry.text, citations(outcome) if entry is replies[-1] else ())
            output.append(items.message([part], "completed"))
        elif entry.kind == "result" and entry.call:
            output.append(items.call(entry.call, entry.text, failed=entry.failed))
    return output + (items.approvals(outcome.run.end) if outcome.run.end else [])


def _usage(usage: Sequence[Tokens]) -> Json:
    read, written = sum(t.input_tokens for t in usage), sum(t.output_tokens for t in usage)
    return {
        "input_tokens": read,
        "input_tokens_details": {
            "cached_tokens": sum(tokens.cache_read_tokens for tokens in usage),
            "cache_write_tokens": sum(tokens.cache_write_tokens for tokens in usage),
        },
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": read + written,
    }
