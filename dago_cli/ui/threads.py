"""Lists of threads and whole transcripts, for people and as JSON."""

from __future__ import annotations

import json
import shutil
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from dago_cli.core.owners import Owner
from dago_cli.core.runs import YES_OR_NO, ToolCall
from dago_cli.core.threads import Entry, RunRecord, ThreadSummary, Transcript
from dago_cli.core.usage import by_model
from dago_cli.core.words import count
from dago_cli.ops.dialogue import answer_command
from dago_cli.ops.prices import usage_fields
from dago_cli.ui.deployed import short_revision
from dago_cli.ui.output import Output
from dago_cli.ui.text import cut_to, one_line, span_of_time, when
from dago_cli.ui.usage import usage_text

STATUS_STYLES = {"running": "accent", "paused": "warn", "failed": "bad", "idle": "dim"}
_ENTRY_STYLES = {
    **{"prompt": "strong", "reply": "good", "call": "accent", "result": "dim"},
    **{"approved": "warn", "rejected": "warn", "error": "bad"},
}


def thread_fields(thread: ThreadSummary) -> dict[str, Any]:
    return vars(thread) | {"waiting": [_call_fields(call) for call in thread.waiting]}


def transcript_fields(transcript: Transcript) -> dict[str, Any]:
    return thread_fields(transcript.thread) | {
        "entries": [
            vars(entry) | {"call": entry.call and _call_fields(entry.call)}
            for entry in transcript.entries
        ],
        "runs": [vars(run) | {"usage": usage_fields(run.usage)} for run in transcript.runs],
        "usage": usage_fields(by_model(t for run in transcript.runs for t in run.usage)),
    }


def show_threads(out: Output, threads: Sequence[ThreadSummary], names: Mapping[str, str]) -> None:
    """List threads. An id takes half a terminal's width, so there a prompt gets its own line."""
    width = shutil.get_terminal_size().columns
    for thread in threads:
        agent = names.get(thread.agent_id or "", thread.agent_id or "")
        moment = thread.updated_at
        age = span_of_time((datetime.now(UTC) - moment).total_seconds()) if moment else ""
        calls = [_call_text(call) for call in thread.waiting]
        if not out.is_terminal:
            waits = ["; ".join(calls), thread.pause_id or ""]
            out.table([], [[thread.id, agent, thread.status, age, thread.prompt, *waits]])
            continue
        status = (f"{thread.status:<8}", STATUS_STYLES[thread.status])
        about = one_line(f"{agent} (test)" if thread.test else agent)
        out.line((one_line(thread.id), "strong"), "  ", status, f"{age:>4}  {about}")
        if owner := _owner_text(thread):
            out.line((cut_to(width, one_line(f"  owner: {owner}")), "dim"))
        if thread.prompt:
            out.line(cut_to(width, f"  {' '.join(thread.prompt.split())}"))
        for call in calls:
            out.line((cut_to(width, f"  waits: {call}"), "warn"))
        if thread.pause_id:
            out.line((one_line(f"  answer with: --pause {thread.pause_id}"), "dim"))


class TranscriptView:
    """Prints a thread's transcript. Call `show` as it grows, and only what is new is printed."""

    def __init__(self, out: Output) -> None:
        self._out = out
        self._shown = 0
        self._run_id: str | None = None

    def show(self, transcript: Transcript) -> None:
        runs = {run.id: run for run in transcript.runs}
        for entry in transcript.entries[self._shown :]:
            if entry.run_id != self._run_id and (run := runs.get(entry.run_id or "")):
                if self._run_id:
                    self._out.line()
                self._out.line((_run_title(run), "dim"))
                self._run_id = run.id
            self._entry(entry)
        self._shown = len(transcript.entries)

    def close(self, transcript: Transcript) -> None:
        """Print the thread's status. It comes last, so that it stays on the screen."""
        out, thread = self._out, transcript.thread
        if transcript.entries:
            out.line()
        status = (thread.status, STATUS_STYLES[thread.status])
        out.line((one_line(f"Thread {thread.id}"), "strong"), ": ", status)
        out.fields(
            [
                ("agent", thread.agent_id),
                ("owner", _owner_text(thread)),
                ("updated", when(thread.updated_at)),
                ("usage", usage_text(by_model(t for run in transcript.runs for t in run.usage))),
                *(("waits", (_call_text(call), "warn")) for call in thread.waiting),
                ("pause", thread.pause_id),
            ]
        )
        if thread.waiting and thread.pause_id and not out.as_json:
            ways = [answer_command(thread.id, thread.pause_id, kind) for kind in YES_OR_NO]
            out.note("\n    ".join(["To go on, run one of these:", *ways]))

    def _entry(self, entry: Entry) -> None:
        """Print an entry. Later lines are indented, so that no text can pass for another entry."""
        kind = "error" if entry.failed else entry.kind
        call, text = entry.call, entry.text
        if call and entry.kind == "result":
            text = f"{one_line(call.name)}: {text}"
        elif call:
            by = f" by {one_line(entry.by)}" if entry.by else ""
            text = _call_text(call) + by + (f": {text}" if text else "")
        who = f"[{one_line(entry.subagent)}] " if entry.subagent else ""
        body = who + text.rstrip().replace("\r\n", "\n")
        self._out.hanging((f"{kind:<9}", _ENTRY_STYLES[kind]), (body, ""))


def show_cancelled(out: Output, thread_ids: Sequence[str]) -> None:
    if thread_ids:
        out.line(("Cancelled ", "good"), f"{count(len(thread_ids), 'thread')}:")
    for thread_id in thread_ids:
        out.line(one_line(f"  {thread_id}"))


def _owner_text(thread: ThreadSummary) -> str | None:
    return thread.app and str(Owner(thread.app, thread.user))


def _run_title(run: RunRecord) -> str:
    by, revision = run.started_by, run.revision and short_revision(run.revision)
    parts = ["Run", when(run.started_at), by and f"by {by}", revision and f"on revision {revision}"]
    return one_line(" ".join(filter(None, parts)))


def _call_fields(call: ToolCall) -> dict[str, Any]:
    return {"name": call.name, "args": dict(call.args), "id": call.id}


def _call_text(call: ToolCall) -> str:
    return f"{one_line(call.name)} {json.dumps(dict(call.args), ensure_ascii=False)}"
