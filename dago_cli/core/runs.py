"""Threads, what happens while an agent runs, and how a run ends."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from dago_cli.core.errors import (
    DagoError,
    ModelUnavailableError,
    UnfinishedReplyError,
    WorkspaceError,
)
from dago_cli.core.files import digest_json
from dago_cli.core.hints import suggest
from dago_cli.core.usage import Tokens

RunStatus = Literal["completed", "paused", "failed", "timed_out"]
ThreadStatus = Literal["running", "paused", "failed", "idle"]

DELEGATE = "task"  # the tool through which an agent calls a subagent
# The codes of a run that failed for want of a whole reply, and of any that began and failed.
NO_REPLY = (ModelUnavailableError.code, UnfinishedReplyError.CUT_OFF, UnfinishedReplyError.REFUSAL)
FAILED = ("run_failed", *NO_REPLY)
NOT_RUN = "Not run by the harness:"  # the start of its answer to a call that it does not make
NOT_SENT_TO_A_PAUSE = "The prompt was not sent, because the thread is paused."


@dataclass(frozen=True)
class ToolCall:
    """A call that a model asked for, whether or not it then ran. `failed` if it gave an error.

    `result` is the text of the tool's answer, if one was seen.
    """

    name: str
    args: Mapping[str, Any]
    id: str | None = None
    subagent: str | None = None
    failed: bool = field(default=False, compare=False)
    result: str | None = field(default=None, compare=False, repr=False)

    def is_to(self, tool: str) -> bool:
        """Whether it calls this tool, even under the numbered name given when a name is taken."""
        return re.fullmatch(rf"{re.escape(tool)}(__\d+)?", self.name) is not None

    @property
    def was_held_back(self) -> bool:
        """Whether dago did not make the call, for instance because it could not be read."""
        return self.failed and (self.result or "").startswith(NOT_RUN)

    def as_json(self) -> dict[str, Any]:
        fields = {"name": self.name, "args": dict(self.args), "subagent": self.subagent}
        return fields | {"failed": self.failed}


class Remark(NamedTuple):
    """A decision with words for the agent: why a call is rejected, or the answer to a question."""

    kind: Literal["reject", "respond"]
    message: str


Decision = bool | Remark  # True approves a call, and False rejects it
YES_OR_NO = ("approve", "reject")


def kind_of(decision: Decision) -> str:
    return decision.kind if isinstance(decision, Remark) else YES_OR_NO[not decision]


@dataclass(frozen=True)
class Interrupt:
    """One reason for a pause: calls to approve or, with none, what `message` asks for.

    `choices` has the kinds of decision that a tool takes, where the pause says so.
    """

    id: str
    calls: tuple[ToolCall, ...] = ()
    message: str = ""
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)

    def allows(self, call: ToolCall) -> tuple[str, ...]:
        """The decisions that this call takes, such as `approve`, `reject` or `respond`."""
        return self.choices.get(call.name, YES_OR_NO)


def busy_error(thread_id: str) -> WorkspaceError:
    """The error for a request to run on a thread that is running."""
    stop = suggest("threads cancel", thread_id, agent=None)
    return WorkspaceError(
        f"Thread {thread_id} is busy with another run.",
        hint=f"Wait for it, or stop it with `{stop}`.",
        code="thread_busy",
        status=409,
    )


def pause_id(interrupts: Iterable[Interrupt]) -> str | None:
    """The id of the pause that these make up. It changes with any of the calls that wait."""
    parts = sorted(
        digest_json([each.id, [[call.name, dict(call.args)] for call in each.calls]])
        for each in interrupts
    )
    return digest_json(parts)[:12] if parts else None


@dataclass(frozen=True)
class Started:
    """An attempt at the run began. Any text since the last `Stepped` is void."""

    attempt: int = 1


@dataclass(frozen=True)
class Text:
    """A piece of what the agent says. `first` marks the start of a message."""

    text: str
    first: bool = False
    message_id: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Called:
    """The agent called a tool. `replayed` marks a call from before the pause that this run ends."""

    call: ToolCall
    replayed: bool = False


@dataclass(frozen=True)
class ToolFailed:
    """A call gave an error. With `is_server`, the MCP server of this name did, outside any call."""

    name: str
    reason: str
    call_id: str | None = field(default=None, compare=False)
    is_server: bool = False

    def __str__(self) -> str:
        return f"The {'MCP server' if self.is_server else 'tool'} {self.name} failed: {self.reason}"


@dataclass(frozen=True)
class Answered:
    """A call gave this result, which is no error."""

    call_id: str
    text: str


@dataclass(frozen=True)
class Waiting:
    """A model or an MCP server is down, and the run tries again in `seconds`.

    Any text since the last `Stepped` is void.
    """

    reason: str
    seconds: float


@dataclass(frozen=True)
class Stepped:
    """A model call ended, the agent's or a subagent's. Its calls follow."""

    tokens: Tokens = field(default_factory=Tokens)


@dataclass(frozen=True)
class Ended:
    """The last event of a stream.

    Unless it is `finished`, the stream broke off, and the run may still be going.
    `error_code` is one of FAILED, or says that the run was `cancelled` or met its `step_limit`.
    A run that could not start has the code and the hint of the reason.
    """

    finished: bool
    response: str = ""
    interrupts: tuple[Interrupt, ...] = ()
    error: str | None = None
    saw_subagents: bool = False
    why_dropped: str = ""
    error_code: str = "run_failed"
    error_hint: str | None = None


Event = Text | Called | ToolFailed | Waiting  # what a person is shown
Update = Event | Started | Answered | Stepped  # all that a stream carries before its end


@dataclass(frozen=True)
class Turn:
    """What a thread holds since its last prompt. `number` counts the prompts.

    It is `cut_short` unless the agent's last message is a reply that asks for no tool. That reply
    may still be `unfinished`.
    """

    number: int
    response: str
    calls: tuple[ToolCall, ...]
    cut_short: bool = False
    unfinished: DagoError | None = field(default=None, kw_only=True, compare=False)
    said: tuple[str, ...] = ()  # each of the agent's messages that has text, if they are known
    server_errors: tuple[ToolFailed, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Thread:
    """A thread as a conversation needs it.

    `waiting` is the number of decisions that each interrupt needs, by its id. A workspace may keep
    `turn` and `interrupts` to itself. Then `waiting` and `noted_pause` are what this machine saw.
    """

    id: str
    agent_id: str | None
    status: ThreadStatus
    turn: Turn | None = None
    interrupts: tuple[Interrupt, ...] = ()
    waiting: Mapping[str, int] = field(default_factory=dict)
    noted_pause: str | None = None
    error: str | None = None
    error_code: str = "run_failed"
    test: bool = False

    @property
    def pause_id(self) -> str | None:
        return pause_id(self.interrupts) or self.noted_pause


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """How a run ended.

    `response` is the agent's last message, and `said_before` its earlier ones since the prompt.
    `error` is set if the run failed or timed out.

    `all_calls_seen` is False if a subagent may have made calls that `tool_calls` lacks.
    `server_errors` tell of MCP servers that failed while the run went on without their tools.
    `outage` tells of a model or a server that the run had to wait for. `usage` is by model.
    `cut_off` means that the run failed at the model's token limit.
    """

    thread_id: str
    status: RunStatus
    response: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    interrupts: tuple[Interrupt, ...] = ()
    error: DagoError | None = None
    all_calls_seen: bool = True
    server_errors: tuple[str, ...] = ()
    outage: str | None = None
    usage: tuple[Tokens, ...] = ()
    cut_off: bool = False
    said_before: tuple[str, ...] = field(default=(), compare=False)

    @property
    def pending(self) -> tuple[ToolCall, ...]:
        """The calls that wait for approval."""
        return tuple(call for interrupt in self.interrupts for call in interrupt.calls)

    @property
    def pause_id(self) -> str | None:
        return pause_id(self.interrupts)

    def as_json(self) -> dict[str, Any]:
        return {
            "thread_id": self.thread_id or None,
            "status": self.status,
            "response": self.response,
            "tool_calls": [call.as_json() for call in self.tool_calls],
            "cut_off": self.cut_off,
            "pause_id": self.pause_id,
            "pending": [_waiting(pause, call) for pause in self.interrupts for call in pause.calls],
        }


def _waiting(pause: Interrupt, call: ToolCall) -> dict[str, Any]:
    return {"name": call.name, "args": dict(call.args), "allowed_decisions": [*pause.allows(call)]}
