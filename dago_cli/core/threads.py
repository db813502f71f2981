"""Threads as an operator finds and reads them."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from dago_cli.core.documents import Json
from dago_cli.core.runs import DELEGATE, ThreadStatus, ToolCall
from dago_cli.core.usage import Tokens

PROMPT_LENGTH = 200  # how much of the first prompt a list holds

EntryKind = Literal["prompt", "reply", "call", "result", "approved", "rejected", "error"]

_HISTORY = "Earlier, according to the application:\n{}\n\nThe user says:\n"


def with_history(prompt: str, earlier: Sequence[Json]) -> str:
    """The prompt after a quotation, on one line, of the messages that an application kept."""
    return _HISTORY.format(json.dumps(earlier, ensure_ascii=False)) + prompt if earlier else prompt


def preview_of(prompt: str) -> str:
    """What a list shows of a prompt: the start of what the user says, without any history."""
    quoted = re.match(_HISTORY.format(".*"), prompt)
    return prompt[quoted.end() if quoted else 0 :][:PROMPT_LENGTH]


@dataclass(frozen=True, kw_only=True)
class ThreadQuery:
    """Which threads to list. A filter that is None takes all.

    `since` and `before` are about `updated_at`. `tests` takes test threads as well.
    `limit` is the most that one page holds, and a workspace may give fewer.
    """

    agent_id: str | None = None
    app: str | None = None
    user: str | None = None
    status: ThreadStatus | None = None
    since: datetime | None = None
    before: datetime | None = None
    tests: bool = False
    limit: int = 20
    cursor: str | None = None


@dataclass(frozen=True, kw_only=True)
class ThreadSummary:
    """A thread in a list. `prompt` is the start of its first one.

    `waiting` holds the calls that need approval, and `pause_id` is what an answer to them names.
    `app` and `user` name its owner, unless it is the operators'.
    """

    id: str
    agent_id: str | None
    status: ThreadStatus
    created_at: datetime | None = None
    updated_at: datetime | None = None
    prompt: str = ""
    waiting: tuple[ToolCall, ...] = ()
    pause_id: str | None = None
    test: bool = False
    app: str | None = None
    user: str | None = None


@dataclass(frozen=True)
class ThreadPage:
    """A page of threads, the latest first. `cursor` leads to the next page, if there is one."""

    threads: tuple[ThreadSummary, ...]
    cursor: str | None = None


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One thing that happened on a thread.

    `call` is the call that is made, answered, approved or rejected. `failed` marks a result that
    is an error. `by` names who prompted or decided.
    """

    kind: EntryKind
    text: str = ""
    call: ToolCall | None = None
    failed: bool = False
    subagent: str | None = None
    by: str | None = None
    at: datetime | None = None
    run_id: str | None = None

    @property
    def is_own_reply(self) -> bool:
        """Whether the agent itself said this, and not one of its subagents."""
        return self.kind == "reply" and not self.subagent


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """One stretch of work, from a prompt or an approval to a reply or a pause.

    `status` is queued, running, completed, paused, failed or cancelled.
    """

    id: str
    status: str
    revision: str | None = None
    started_by: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    usage: tuple[Tokens, ...] = ()


@dataclass(frozen=True)
class Transcript:
    """All that happened on a thread. Entries are only ever added at the end.

    Without `has_runs` the service keeps messages alone, and one record stands for all the runs.
    """

    thread: ThreadSummary
    entries: tuple[Entry, ...] = ()
    runs: tuple[RunRecord, ...] = ()
    has_runs: bool = True

    @property
    def is_at_first_pause(self) -> bool:
        """Whether the thread is known not to have paused before the calls that wait now."""
        if self.has_runs:
            return sum(run.status == "paused" for run in self.runs) <= 1
        # Any call that is over may have been approved, and so may a subagent's, which is not shown.
        calls = [entry.call for entry in self.entries if entry.call]
        delegated = any(call.name == DELEGATE for call in calls)
        return bool(self.entries) and len(calls) <= len(self.thread.waiting) and not delegated
