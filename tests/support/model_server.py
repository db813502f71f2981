"""A scripted model server on loopback, which speaks each API in `APIS`.

    with ModelServer() as model:
        model.export(monkeypatch)  # OPENAI_BASE_URL and OPENAI_API_KEY; or pass model.env on
        model_id = model.use("anthropic", monkeypatch)  # or any other API
        model.script = lambda ask: "30 days" if "policy" in ask.system else "Sure!"
        model.play(call("search", query="x"), "Found it.")  # or the steps of each turn

A reply is text, a `Chunks`, a `call`, a `Thinking` or a list of those, or else a `CutOff`, an
`Ending`, an `Edited` or a `Failure`. A script may block.
"""

import itertools
import json
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_apis import APIS, Answer

API_KEY = "scripted-model-key"

_ROUTES = {
    r"/v1/chat/completions": "chat",
    r"/v1/responses": "responses",
    r"/v1/messages(\?.*)?": "anthropic",
    r"/v1beta/models/(?P<model>[^:]+):.*": "google",
}


@dataclass(frozen=True)
class Call:
    """`args` is a dict, or the raw text of the arguments, which may be `Chunks`."""

    name: str
    args: dict | str | tuple


def call(name, /, **args):
    return Call(name, args)


def delegate(subagent, description="Go."):
    return call("task", subagent_type=subagent, description=description)


class Chunks(tuple):
    """Text that is streamed in exactly these pieces."""


@dataclass(frozen=True)
class CutOff:
    """A reply that ends at the token limit. Its last call loses the end of its arguments."""

    reply: object


@dataclass(frozen=True)
class Ending:
    """A reply that ends with "length", "refusal", "filter" or a word of the API's own."""

    reply: object
    reason: str


@dataclass(frozen=True)
class Thinking:
    """A signed block of thinking. Only Anthropic's API sends it."""

    signature: str


@dataclass(frozen=True)
class Edited:
    """A reply whose list of events, each as bytes, goes through `edit`.

    `lambda events: events[:2]` ends the stream early. A `Failure` in the list is sent as an error
    event. With `dropped`, the client can tell that the connection broke.
    """

    reply: object
    edit: Callable[[list], list]
    dropped: bool = False


@dataclass(frozen=True)
class Failure:
    """`code` is the API's word for the error, such as "overloaded_error"."""

    message: str
    status: int = 400
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Ask:
    """One request to the model. `api` is a key of `APIS`."""

    body: dict
    authorization: str
    api: str
    model: str

    @property
    def system(self):
        return "\n".join(self._texts(self._messages(), "system", "developer"))

    @property
    def prompts(self):
        return self._texts(self._messages(), "user")

    @property
    def prompt(self):
        return self.prompts[-1]

    @property
    def schemas(self):
        """The schema of each tool on offer, by name."""
        return APIS[self.api].schemas(self.body)

    @property
    def tools(self):
        """The names of the tools on offer."""
        return set(self.schemas)

    @property
    def results(self):
        """What the tools have answered since the last prompt."""
        return self._texts(self._turn(), "tool")

    @property
    def step(self):
        """How often the model has replied since the last prompt."""
        return len(self._texts(self._turn(), "assistant"))

    def _messages(self):
        return APIS[self.api].messages(self.body)

    def _turn(self):
        return [*itertools.takewhile(lambda m: m[0] != "user", self._messages()[::-1])][::-1]

    @staticmethod
    def _texts(messages, *roles):
        return [text for role, text in messages if role in roles]


def steps(*replies):
    """A script that gives these replies in each turn. One may be a function of the Ask."""

    def script(ask):
        reply = replies[min(ask.step, len(replies) - 1)]
        return reply(ask) if callable(reply) else reply

    return script


class ModelServer:
    """`script` turns an Ask into a reply, and `asks` holds every Ask so far."""

    def __init__(self, script=None):
        self.reset()
        self.script = script or self.script

    def reset(self):
        self.script = lambda ask: f"You said: {ask.prompt}"
        self.asks = []

    def play(self, *replies):
        self.script = steps(*replies)

    @property
    def env(self):
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": API_KEY}

    def export(self, monkeypatch):
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)

    def use(self, api, monkeypatch):
        """Point the client of that API here, and give the id of a model that speaks it."""
        root = self.url.removesuffix("/v1")
        self.export(monkeypatch)
        for name in ("ANTHROPIC_API_URL", "GOOGLE_GEMINI_BASE_URL"):
            monkeypatch.setenv(name, root)
        for name in ("ANTHROPIC_API_KEY", "GOOGLE_API_KEY"):
            monkeypatch.setenv(name, API_KEY)
        if api == "responses":
            from dago_cli.runtime.models import chat as models

            # dago speaks this API only to OpenAI's own address, so that is replaced behind it.
            # A subprocess would miss the patch. The dead proxy keeps it from reaching OpenAI.
            monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
            monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
            make = models.init_chat_model
            monkeypatch.delenv("OPENAI_BASE_URL")
            monkeypatch.setattr(
                models, "init_chat_model", lambda *a, **k: make(*a, **k | {"base_url": self.url})
            )
        return APIS[api].model_id

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # many runs connect at once


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        routes = [(re.fullmatch(path, self.path), name) for path, name in _ROUTES.items()]
        route, name = next((found for found in routes if found[0]), (None, None))
        if not route:
            return self._send_json(404, {"error": {"message": f"no route {self.path}"}})
        api, model = APIS[name], route.groupdict().get("model") or body["model"]
        ask = Ask(body, self.headers.get("Authorization", ""), name, model)
        self.server.model.asks.append(ask)
        reply = self.server.model.script(ask)
        if isinstance(reply, Failure):
            return self._send_json(reply.status, api.error(reply), reply.headers)
        if not (body.get("stream") or ":stream" in self.path):
            return self._send_json(200, api.whole(answer_of(reply, model)))
        edited = reply if isinstance(reply, Edited) else Edited(reply, list)
        events = edited.edit(api.events(answer_of(edited.reply, model)))
        headers = {"Content-Type": "text/event-stream"}
        if edited.dropped:
            headers["Content-Length"] = str(2**30)
        pieces = (api.error_event(e) if isinstance(e, Failure) else e for e in events)
        return self._send(200, headers, pieces)

    def _send_json(self, status, body, headers=()):
        headers = {"Content-Type": "application/json", **dict(headers)}
        self._send(status, headers, [json.dumps(body).encode()])

    def _send(self, status, headers, pieces):
        with suppress(ConnectionError):  # the run was stopped meanwhile
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in pieces:
                self.wfile.write(piece)

    def log_message(self, *_):
        pass


def answer_of(reply, model):
    if isinstance(reply, Ending):
        answer = answer_of(reply.reply, model)
        answer.ending = reply.reason
        return answer
    if isinstance(reply, CutOff):
        answer = answer_of(Ending(reply.reply, "length"), model)
        for _, pieces in answer.calls[-1:]:
            pieces[:] = _pieces("".join(pieces)[:-3])
        return answer
    answer = Answer(model)
    for part in reply if isinstance(reply, list) else [reply]:
        if isinstance(part, Thinking):
            answer.signature = part.signature
        elif isinstance(part, Call):
            raw = json.dumps(part.args) if isinstance(part.args, dict) else part.args
            answer.calls.append((part.name, _pieces(raw)))
        else:
            answer.texts += _pieces(part)
    return answer


def _pieces(text):
    if isinstance(text, Chunks):
        return list(text)
    return [text[: len(text) // 2], text[len(text) // 2 :]]
