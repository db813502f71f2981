"""What an agent does in a session, as a script.

A turn is a list of steps. Text is a message; the other steps are the classes below. The agent's
own tool configuration decides whether a call runs, asks or is denied.
"""

from dataclasses import dataclass, field

from tests.support.claude.agents import BUILT_IN

TOKENS = {"input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": 30}
CENTS = 2


@dataclass
class Call:
    """A list of calls in a turn is made at once."""

    name: str
    input: dict = field(default_factory=dict)
    result: str = "done"
    fails: bool = False


@dataclass
class Delegate:
    """Hand the steps to the subagent of this name, on a thread of its own."""

    name: str
    steps: list


@dataclass
class Stop:
    """End the turn for this reason, or end the session with `terminated`."""

    reason: str


@dataclass
class Trouble:
    """A `session.error`, after which the turn goes on."""

    message: str
    type: str = "unknown_error"
    retry: str = "retrying"
    server: str | None = None


class Hang:
    """Keep running until the test calls `release`, or a client interrupts."""


def text(words):
    return [{"type": "text", "text": words}]


def play(session, steps):
    """A generator that stops wherever the session waits."""
    session.set_status("running")
    reason = (yield from _steps(session, session.primary, steps)) or "end_turn"
    if reason == "terminated":
        session.set_status("terminated")
    else:
        session.set_status("idle", stop_reason={"type": reason})


def _steps(session, thread, steps):
    for step in steps:
        if _is_over_budget(session):
            return "budget_reached"
        match step:
            case str():
                session.say(thread, step)
                _spend(session, thread)
            case Call() | list():
                yield from _calls(session, thread, step if isinstance(step, list) else [step])
            case Delegate():
                yield from _delegate(session, step)
            case Trouble():
                error = {"type": step.type, "message": step.message}
                error |= {"mcp_server_name": step.server} if step.server else {}
                error |= {"retry_status": {"type": step.retry}}
                session.emit(thread, "session.error", error=error)
            case Hang():
                yield
            case Stop():
                return step.reason
    return None


def _is_over_budget(session):
    budget, cost = session.json["budget"], session.json["usage"].get("list_cost")
    return budget and cost and int(cost["amount"]) >= int(budget["max_list_cost"]["amount"])


def _spend(session, thread):
    start = session.emit(thread, "span.model_request_start")
    spent = TOKENS | {"cache_creation_input_tokens": 0}
    session.emit(
        thread, "span.model_request_end", model_request_start_id=start["id"], model_usage=spent
    )
    usage = session.json["usage"]
    cents = int(usage.get("list_cost", {}).get("amount", 0)) + CENTS
    usage |= {name: usage.get(name, 0) + count for name, count in TOKENS.items()}
    usage["list_cost"] = {"amount": str(cents), "currency": "USD"}


def _delegate(session, step):
    thread = session.spawn(step.name)
    session.emit(
        session.primary,
        "agent.thread_message_sent",
        to_session_thread_id=thread["id"],
        to_agent_name=step.name,
        content=text("Please help."),
    )
    yield from _steps(session, thread, step.steps)
    session.emit(
        session.primary,
        "agent.thread_message_received",
        from_session_thread_id=thread["id"],
        from_agent_name=step.name,
        content=text("Done."),
    )


def _calls(session, thread, calls):
    uses = [_use(session, thread, call) for call in calls]
    asked = [use["id"] for use in uses if use["evaluated_permission"] == "ask"]
    session.waiting |= set(asked)
    idles = asked and session.state.idles_after_asking
    if idles:
        session.set_status("idle", stop_reason={"type": "requires_action", "event_ids": asked})
    while session.waiting:
        yield
    if idles:
        session.set_status("running")
    for call, use in zip(calls, uses, strict=True):
        allowed = session.answers.get(use["id"], use["evaluated_permission"]) == "allow"
        if allowed:
            session.ran.append(call.name)
        prefix = "mcp_" if "mcp_server_name" in use else ""
        session.emit(
            thread,
            f"agent.{prefix}tool_result",
            content=text(call.result if allowed else "Denied."),
            is_error=call.fails or not allowed,
            **{f"{prefix}tool_use_id": use["id"]},
        )


def _use(session, thread, call):
    server, permission = permission_of(thread["agent"], call.name)
    fields = {"name": call.name, "input": call.input, "evaluated_permission": permission}
    if server:
        use = session.emit(thread, "agent.mcp_tool_use", mcp_server_name=server, **fields)
    else:
        use = session.emit(thread, "agent.tool_use", **fields)
    if permission == "ask" and thread is not session.primary:
        session.publish(session.primary, use | {"session_thread_id": thread["id"]})
    return use


def permission_of(agent, name):
    """The tool's server, and `allow`, `ask` or `deny`. Any server may offer any tool."""
    built_in = name in ("bash", "read", "write", "edit", "glob", "grep", "web_fetch", "web_search")
    kind = BUILT_IN if built_in else "mcp_toolset"
    toolsets = [toolset for toolset in agent["tools"] if toolset["type"] == kind]
    named = [(t, config) for t in toolsets for config in t["configs"] if config["name"] == name]
    for toolset, config in named or [(t, t["default_config"]) for t in toolsets]:
        if config["enabled"]:
            asks = config["permission_policy"]["type"] == "always_ask"
            return toolset.get("mcp_server_name"), "ask" if asks else "allow"
    return None, "deny"
