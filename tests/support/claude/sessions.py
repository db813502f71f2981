"""Sessions, their threads and their events. A stream replays nothing and never ends by itself."""

import json
import queue

from tests.support.claude import agents, turns
from tests.support.claude.messages import require
from tests.support.claude.state import active, found, merged_metadata, page, route
from tests.support.served import Response

_SNAPSHOT = ("id", "type", "version", "name", "description", "model", "system", "tools", "skills")


class Session:
    """`ran` names the tools that really ran."""

    def __init__(self, state, document):
        self.state, self.json = state, document
        self.threads, self.events, self.listeners = {}, {}, []
        self.waiting, self.answers, self.ran = set(), {}, []
        self._turn = iter(())
        self.primary = self._thread(document["agent"], None)

    def _thread(self, agent, parent):
        agent = {key: value for key, value in agent.items() if key != "multiagent"}
        fields = {"agent": agent, "session_id": self.json["id"], "parent_thread_id": parent}
        thread = self.state.add(self.threads, "sthr", "session_thread", status="idle", **fields)
        self.events[thread["id"]] = []
        return thread

    def spawn(self, name):
        (agent,) = [a for a in self.json["agent"]["multiagent"]["agents"] if a["name"] == name]
        thread = self._thread(agent, self.primary["id"])
        fields = {"agent_name": name, "session_thread_id": thread["id"]}
        self.emit(self.primary, "session.thread_created", **fields)
        return thread

    def emit(self, thread, kind, **fields):
        event = {"id": self.state.new_id("sevt"), "type": kind, "processed_at": self.state.now()}
        return self.publish(thread, event | fields)

    def publish(self, thread, event):
        self.events[thread["id"]].append(event)
        if thread is self.primary:
            for listener in self.listeners:
                listener.put(event)
        return event

    def say(self, thread, words):
        event_id = self.state.new_id("sevt")
        # Previews are best effort, so the last word never comes as one.
        for listener in self.listeners if thread is self.primary else ():
            listener.put(
                {"type": "event_start", "event": {"id": event_id, "type": "agent.message"}}
            )
            for word in words.split(" ")[:-1]:
                delta = {"type": "content_delta", "content": turns.text(word + " ")[0], "index": 0}
                listener.put({"type": "event_delta", "event_id": event_id, "delta": delta})
        self.emit(thread, "agent.message", id=event_id, content=turns.text(words))

    def set_status(self, status, **fields):
        self.json |= {"status": status, "updated_at": self.state.now()}
        self.emit(self.primary, f"session.status_{status}", **fields)

    def take(self, event):
        require(self.json["status"] != "terminated", "The session has terminated.")
        if event["type"] == "user.tool_confirmation":
            require(event["tool_use_id"] in self.waiting, "That call waits for no confirmation.")
        elif event["type"] == "user.message":
            require(not self.waiting, "The session waits for a tool confirmation.")
        taken = self.emit(self.primary, event["type"], **event)
        if event["type"] == "user.tool_confirmation":
            self.waiting.remove(event["tool_use_id"])
            self.answers[event["tool_use_id"]] = event["result"]
        elif event["type"] == "user.message":
            echo = [f"You said: {event['content'][0].get('text')}"]
            self._turn = turns.play(self, self.state.turns.pop(0) if self.state.turns else echo)
        elif event["type"] == "user.interrupt":
            self._turn, self.waiting = iter(()), set()
            self.set_status("idle", stop_reason={"type": "end_turn"})
        self.go_on()
        return taken

    def go_on(self):
        next(self._turn, None)


@route("POST", "/sessions", "session_create")
def create(state, request):
    return start(state, request.body)


def check_budget(budget):
    cents = budget["max_list_cost"]["amount"] if budget else "1"
    require(cents.isdigit() and cents[0] != "0", "budget: a whole number of cents above 0.")


def start(state, body):
    check_budget(body.get("budget"))
    agent = _snapshot(state, agents.pin(state, body["agent"]))
    active(state.environments, body["environment_id"])
    for vault_id in body.get("vault_ids", []):
        active(state.vaults, vault_id)
    document = state.add(
        {},
        "sesn",
        "session",
        agent=agent,
        async_tools={"type": "disabled"},
        metadata=merged_metadata({}, body.get("metadata")),
        vault_ids=body.get("vault_ids", []),
        status="idle",
        outcome_evaluations=[],
        resources=[],
        stats={},
        usage={},
        **{key: body.get(key) for key in ("environment_id", "title", "budget", "deployment_id")},
    )
    state.sessions[document["id"]] = session = Session(state, document)
    for event in body.get("initial_events", []):
        session.take(event)
    return document


def _snapshot(state, reference):
    """Much that is wrong with an agent shows only here."""
    agent = agents.version_of(state, reference["id"], reference["version"])
    require(not agent["archived_at"], f"{agent['id']} is archived.")
    names = [_skill_name(state, skill) for skill in agent["skills"]]
    require(len(set(names)) == len(names), "Two skills have one name.")
    require(not names or turns.permission_of(agent, "read")[1] != "deny", "Skills need `read`.")
    snapshot = {key: agent[key] for key in (*_SNAPSHOT, "mcp_servers", "execution_identity")}
    if not agent["multiagent"]:
        return snapshot
    members = [_snapshot(state, m) for m in agent["multiagent"]["agents"] if m["type"] == "agent"]
    used = {(s["skill_id"], _skill_name(state, s)) for a in (agent, *members) for s in a["skills"]}
    require(len(used) == len({name for _, name in used}), "Two skills have one name.")
    return snapshot | {"multiagent": {"type": "coordinator", "agents": members}}


def _skill_name(state, skill):
    if skill["type"] != "custom":
        return skill["skill_id"]
    require(skill["skill_id"] in state.skills, f"{skill['skill_id']} was not found.")
    latest = state.skills[skill["skill_id"]]["latest_version_id"]
    return state.skill_versions.get(skill["version"], state.skill_versions[latest])["name"]


@route("GET", "/sessions", "session_list")
def list_sessions(state, request):
    query = request.query
    chosen = [
        each
        for each in (session.json for session in state.sessions.values())
        if query.get("agent_id") in (None, each["agent"]["id"])
        and query.get("agent_version") in (None, str(each["agent"]["version"]))
        and query.get("deployment_id") in (None, each["deployment_id"])
        and each["status"] in query.get("statuses[]", [each["status"]])
    ]
    return page(chosen, query)


@route("GET", "/sessions/{session_id}")
def retrieve(state, request, session_id):
    return found(state.sessions, session_id).json


@route("POST", "/sessions/{session_id}/archive")
def archive(state, request, session_id):
    return state.archive(_at_rest(state, session_id))


@route("DELETE", "/sessions/{session_id}")
def delete(state, request, session_id):
    _at_rest(state, session_id)
    del state.sessions[session_id]
    return {"id": session_id, "type": "session_deleted"}


def _at_rest(state, session_id):
    document = found(state.sessions, session_id).json
    require(document["status"] != "running", "The session is running. Interrupt it first.")
    return document


@route("POST", "/sessions/{session_id}/events", "sessions.event_send")
def send(state, request, session_id):
    session = found(state.sessions, session_id)
    require(not session.json["archived_at"], "The session is archived.")
    return {"data": [session.take(event) for event in request.body["events"]]}


@route("GET", "/sessions/{session_id}/events", "sessions.event_list")
def list_events(state, request, session_id):
    session = found(state.sessions, session_id)
    return _events(session.events[session.primary["id"]], request.query)


@route("GET", "/sessions/{session_id}/threads", "sessions.thread_list")
def list_threads(state, request, session_id):
    return page(found(state.sessions, session_id).threads.values(), request.query, order="asc")


@route("GET", "/sessions/{session_id}/threads/{thread_id}/events", "sessions.threads.event_list")
def list_thread_events(state, request, session_id, thread_id):
    return _events(found(found(state.sessions, session_id).events, thread_id), request.query)


def _events(events, query):
    chosen = [event for event in events if event["type"] in query.get("types[]", [event["type"]])]
    return page(chosen, query, order="asc", time="processed_at")


@route("GET", "/sessions/{session_id}/events/stream", "sessions.event_stream")
def stream(state, request, session_id):
    listener = queue.SimpleQueue()
    found(state.sessions, session_id).listeners.append(listener)
    return Response(stream=_frames(state, listener, "event_deltas[]" in request.query))


def _frames(state, listener, previews):
    while not state.closed:
        try:
            event = listener.get(timeout=0.05)
        except queue.Empty:
            event = {"type": "ping"}
        if previews or not event["type"].startswith("event_"):
            yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
