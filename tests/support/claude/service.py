"""The stand-in, with a log and a place for faults, behind an httpx transport."""

import functools
import json
import os
import re
import threading

import httpx

from dago_cli.core.secret import Secret
from dago_cli.core.target import Target
from tests.support.claude import deployments, resources, sdk_types, skills
from tests.support.claude.messages import Refusal, Request, encode, error_response, read_request
from tests.support.claude.state import ROUTES, State
from tests.support.served import DropConnection, Response

__all__ = ["StandIn", "deployments", "resources", "skills"]  # importing these adds their routes

BETA = "managed-agents-2026-04-01"
WORKSPACE_ID = "wrkspc_01StandIn"


class StandIn:
    """`middleware` is a list of `fn(request, forward) -> Response`, outermost first.

    `violations` lists what dago sent that the SDK's request types cannot express.
    """

    endpoint = "https://claude.invalid"

    def __init__(self):
        self.state = State()
        self.api_key = f"test-key-{os.urandom(12).hex()}"
        self.middleware, self.requests, self.violations = [], [], []
        self._lock = threading.RLock()

    @property
    def writes(self):
        return [request for request in self.requests if request.method != "GET"]

    def target(self):
        return Target(self.endpoint, api_key=Secret(self.api_key), provider="claude")

    def transport(self):
        return httpx.MockTransport(self._handle)

    def close(self):
        self.state.closed = True

    def respond(self, request):
        self.requests.append(request)
        forward = self._admit
        for layer in reversed(list(self.middleware)):
            forward = functools.partial(_through, layer, forward)
        return forward(request)

    def _admit(self, request):
        headers = request.headers
        key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        betas = headers.get("anthropic-beta", "").split(",")
        if key != self.api_key:
            return error_response(401, "invalid x-api-key")
        if headers.get("anthropic-workspace-id", WORKSPACE_ID) != WORKSPACE_ID:
            return error_response(403, "The key belongs to another workspace.")
        if "anthropic-version" not in headers or "skills-2025-10-02" in betas:
            return error_response(400, "The stand-in speaks only the current shapes.")
        if BETA not in betas and not request.route.startswith("/skills"):
            return error_response(404, "Not found.")
        try:
            body = self._route(request)
        except Refusal as refusal:
            return error_response(refusal.status, str(refusal))
        if isinstance(body, Response):
            return body
        return Response(body, headers={"anthropic-workspace-id": WORKSPACE_ID})

    def _route(self, request):
        for method, pattern, params, handler in _routes():
            if method == request.method and (match := pattern.fullmatch(request.path)):
                with self._lock:
                    self._check(request, params, match.groupdict())
                    body = handler(self.state, request, *match.groups())
                    # A copy, so that no later request changes a reply that is on its way.
                    return json.loads(json.dumps(body)) if isinstance(body, dict) else body
        raise Refusal("Not found.", 404)

    def _check(self, request, params, in_path):
        if faults := sdk_types.faults(request, params, in_path):
            if request.headers.get("user-agent", "").startswith("dago"):
                self.violations += [f"{request.method} {request.path} {fault}" for fault in faults]
            raise Refusal("; ".join(faults))

    def _handle(self, sent):
        target = sent.url.raw_path.decode()
        try:
            response = self.respond(read_request(sent.method, target, sent.headers, sent.read()))
        except DropConnection:
            raise httpx.RemoteProtocolError("Server disconnected without a response.") from None
        headers, content = encode(response)
        chunks = iter([content]) if response.stream is None else _until_dropped(response.stream)
        return httpx.Response(response.status, headers=headers, content=chunks)

    # What other people do to the workspace. None of it is logged or meets middleware.

    def call(self, method, route, body=None, **query):
        """The reply's JSON. Raises Refusal."""
        query = {name: str(value) for name, value in query.items()}
        return self._route(Request(method, "/v1" + route, query, body=body))

    @property
    def agents(self):
        """The active agents that are not dago's subagents, oldest first."""
        every = self.state.agents.values()
        return [a for a in every if not a["archived_at"] and "dago_parent" not in a["metadata"]]

    def subagents(self, agent):
        """The versions that the agent pins, by name."""
        roster = (agent["multiagent"] or {}).get("agents", [])
        pinned = [self.state.versions[each["id"]][each["version"] - 1] for each in roster]
        return {each["name"]: each for each in pinned}

    def skill_files(self, agent):
        """The files of the agent's skills, as NAME/path."""
        versions = [self.state.skill_files[skill["version"]] for skill in agent["skills"]]
        return {path: content for files in versions for path, content in files.items()}

    def add_agent(self, name="other", **fields):
        return self.call("POST", "/agents", {"name": name, "model": "claude-opus-5-5"} | fields)

    def edit(self, agent_id, **fields):
        return self.call("POST", f"/agents/{agent_id}", fields)

    def archive(self, agent_id):
        self.call("POST", f"/agents/{agent_id}/archive")

    def add_skill(self, name="shared", body="Help.\n", *, to=None, display_name=None):
        """Upload a skill, or a further version `to` one. Gives a reference for an agent."""
        text = f"---\nname: {name}\ndescription: Shared.\n---\n\n{body}"
        form = {"files": [(f"{name}/SKILL.md", text.encode())]}
        if to:
            self.call("POST", f"/skills/{to}/versions", form)
        else:
            to = self.call("POST", "/skills", form | {"display_name": display_name})["id"]
        version = self.state.skills[to]["latest_version_id"]
        return {"type": "custom", "skill_id": to, "version": version}

    def script(self, *turns):
        """Each turn is a list of the steps in turns.py. After the last, the agent echoes."""
        self.state.turns += turns

    def release(self, session_id):
        with self._lock:
            self.state.sessions[session_id].go_on()

    def fire(self, deployment_id):
        """A schedule's time has come."""
        with self._lock:
            trigger = {"type": "schedule", "scheduled_at": self.state.now()}
            return deployments.fire(self.state, deployment_id, trigger)


@functools.cache
def _routes():
    return [
        (method, re.compile("/v1" + re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", path)), params, handler)
        for method, path, params, handler in ROUTES
    ]


def _through(layer, forward, request):
    return layer(request, forward)


def _until_dropped(stream):
    try:
        yield from stream
    except DropConnection:
        raise httpx.RemoteProtocolError("Peer closed the connection mid-body.") from None
