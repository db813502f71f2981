"""What a session's events mean."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from time import monotonic, sleep

from dago_cli.core.documents import Json
from dago_cli.core.runs import DELEGATE, Interrupt, ToolCall, ToolFailed
from dago_cli.core.usage import Tokens
from dago_cli.providers.claude.api import Api, moment, reading, route
from dago_cli.providers.claude.team import MODEL_PREFIX
from dago_cli.system.tasks import each

PROMPT, ANSWER, INTERRUPT = "user.message", "user.tool_confirmation", "user.interrupt"
REPLY, ERROR, STEP = "agent.message", "session.error", "span.model_request_end"
IDLE, TERMINATED = "session.status_idle", "session.status_terminated"
SENT, RECEIVED = "agent.thread_message_sent", "agent.thread_message_received"
CALLS = ("agent.tool_use", "agent.mcp_tool_use")
RESULTS = ("agent.tool_result", "agent.mcp_tool_result")
# Enough to tell how a session stands.
OUTLINE = (PROMPT, ANSWER, INTERRUPT, IDLE, TERMINATED, ERROR, *CALLS)

LAG_SECONDS = 15.0  # how long to wait for a list of events that is behind its session

# Checks name the built-in tools as other services do.
_USUAL_NAMES = {"bash": "execute", "read": "read_file", "write": "write_file", "edit": "edit_file"}
_STOPS = {
    "retries_exhausted": "the service gave up after several tries",
    "budget_reached": "The thread reached its budget (`limits.max_cost`)",
    "refusal": "the model refused to go on",
}


@dataclass(frozen=True)
class Event:
    """One event of a session. `subagent` names the subagent whose thread it is on."""

    raw: Json = field(repr=False)
    model: str = ""
    subagent: str | None = None

    @property
    def id(self) -> str:
        return str(self.raw.get("id"))

    @property
    def kind(self) -> str:
        return str(self.raw.get("type"))

    @property
    def at(self) -> datetime | None:
        """When it was processed, or None while it waits in the queue."""
        with reading("an event"):
            return moment(self.raw["processed_at"]) if self.raw.get("processed_at") else None

    @property
    def text(self) -> str:
        with reading("an event"):
            if self.kind == ERROR:
                return str(self.raw["error"].get("message") or self.raw["error"]["type"])
            return "".join(block.get("text", "") for block in self.raw.get("content") or ())

    @property
    def call(self) -> ToolCall | None:
        """The tool call that it makes. Handing work to a subagent counts, as on other services."""
        if self.kind == SENT and self.subagent is None:
            args = {"subagent_type": self.raw.get("to_agent_name"), "description": self.text}
            return ToolCall(DELEGATE, args, self.id)
        if self.kind not in CALLS:
            return None
        with reading("a tool call"):
            name = str(self.raw["name"])
            name = name if "mcp_server_name" in self.raw else _USUAL_NAMES.get(name, name)
            return ToolCall(name, {**self.raw["input"]}, self.id, self.subagent)

    @property
    def call_id(self) -> str | None:
        """The call that a result or a confirmation is about."""
        return self.raw.get("tool_use_id") or self.raw.get("mcp_tool_use_id")

    @property
    def server_error(self) -> ToolFailed | None:
        """The failure of an MCP server, after which the session goes on without its tools."""
        with reading("an event"):
            server = self.raw["error"].get("mcp_server_name") if self.kind == ERROR else None
        return ToolFailed(server, self.text, is_server=True) if server else None

    @property
    def is_retried(self) -> bool:
        """Whether this is a failure after which the service tries again, such as a rate limit."""
        with reading("an event"):
            status = self.raw["error"].get("retry_status") if self.kind == ERROR else None
            return (status or {}).get("type") == "retrying"

    @property
    def asks(self) -> bool:
        return self.kind in CALLS and self.raw.get("evaluated_permission") == "ask"

    @property
    def stop(self) -> str | None:
        """Why the session stopped working, if this event says that it did."""
        if self.kind == IDLE:
            return str((self.raw.get("stop_reason") or {}).get("type"))
        return "terminated" if self.kind in (TERMINATED, "session.deleted") else None

    @property
    def tokens(self) -> Tokens:
        return read_tokens(self.model, self.raw.get("model_usage") or {})


def read_tokens(model: str, usage: Json) -> Tokens:
    """The tokens of a usage report. The service counts cached ones apart, and dago as input."""
    with reading("a count of tokens"):
        read = int(usage.get("cache_read_input_tokens") or 0)
        lifetimes = (usage.get("cache_creation") or {}).values()
        written = int(usage.get("cache_creation_input_tokens") or sum(filter(None, lifetimes)))
        fresh, output = (int(usage.get(key) or 0) for key in ("input_tokens", "output_tokens"))
        return Tokens(model, fresh + read + written, output, read, written)


def model_of(holder: Json) -> str:
    """The model of a session or a thread."""
    with reading("a session"):
        model = holder["agent"]["model"]
        return MODEL_PREFIX + str(model if isinstance(model, str) else model["id"])


def read_timeline(api: Api, session: Json) -> list[Event]:
    """All that has happened, in order. A subagent's ungated calls show only on its own thread."""
    path = route("sessions", session["id"])
    events = [Event(raw, model_of(session)) for raw in api.items(path + "/events")]
    if not session["agent"].get("multiagent"):
        return events

    def of_thread(thread: Json) -> list[Event]:
        listed = api.items(path + route("threads", thread["id"], "events"))
        name = thread["agent"].get("name") or thread["agent"]["type"]
        inner = (Event(raw, model_of(thread), name) for raw in listed)
        return [e for e in inner if e.kind in (REPLY, STEP, *CALLS, *RESULTS) or e.server_error]

    threads = [thread for thread in api.items(path + "/threads") if thread.get("parent_thread_id")]
    # A call that asks is on both threads, and the subagent's own copy says whose it is.
    merged = {e.id: e for listed in (events, *each(of_thread, threads)) for e in listed}
    return sorted(merged.values(), key=lambda e: (e.at is None, e.at))


def await_timeline(
    api: Api, session: Json, is_whole: Callable[[Sequence[Event]], bool]
) -> list[Event]:
    """The timeline once it is whole, or as it stands after LAG_SECONDS."""
    deadline, wait = monotonic() + LAG_SECONDS, 0.1
    while not is_whole(events := read_timeline(api, session)) and monotonic() < deadline:
        sleep(wait)
        wait = min(wait * 2, 2)
    return events


def lags(session: Json, events: Sequence[Event]) -> bool:
    """Whether a session has gone idle after work that its list of events does not hold yet."""
    if session["status"] != "idle" or pauses(events):
        return False
    listed = sum(event.tokens.output_tokens for event in events if event.kind == STEP)
    unlisted_work = listed < read_tokens("", session.get("usage") or {}).output_tokens
    last = max(filter(None, (event.at for event in events)), default=None)
    with reading("a session"):
        return unlisted_work and (last is None or last < moment(session["updated_at"]))


def last_turn(events: Sequence[Event]) -> Sequence[Event]:
    starts = [index for index, event in enumerate(events) if event.kind == PROMPT]
    return events[starts[-1] :] if starts else ()


def pauses(events: Sequence[Event]) -> tuple[Interrupt, ...]:
    """An interrupt for each call that waits for approval.

    The event that asks is the pause, since an idle event may never follow.
    """
    waiting: dict[str | None, ToolCall | None] = {}
    for event in events:
        if event.asks:
            waiting[event.id] = event.call
        elif event.kind in (ANSWER, *RESULTS):
            waiting.pop(event.call_id, None)
        elif event.kind in (INTERRUPT, TERMINATED):
            waiting.clear()
    return tuple(Interrupt(str(key), (call,)) for key, call in waiting.items() if call)


def failure(turn: Sequence[Event]) -> str | None:
    """Why a turn that has ended failed, if it did."""
    stop = _last_stop(turn)
    if stop in (None, "end_turn") or pauses(turn):
        return None
    if stop == "requires_action":
        unanswerable = any(event.kind == "agent.custom_tool_use" for event in turn)
        return "it waits for a custom tool, which dago cannot run." if unanswerable else None
    reason = _STOPS.get(stop, "the session has ended for good" if stop == "terminated" else stop)
    return " ".join([f"{reason}.", *[e.text for e in turn if e.kind == ERROR][-1:]])


def failure_code(turn: Sequence[Event]) -> str:
    return "max_cost" if _last_stop(turn) == "budget_reached" else "run_failed"


def _last_stop(turn: Sequence[Event]) -> str | None:
    return next((event.stop for event in reversed(turn) if event.stop), None)


def calls_in(events: Sequence[Event]) -> Iterator[ToolCall]:
    results = {event.call_id: event for event in events if event.kind in RESULTS}
    for event in events:
        if (call := event.call) and (result := results.get(call.id)):
            yield replace(call, result=result.text, failed=bool(result.raw.get("is_error")))
        elif call:
            yield call
