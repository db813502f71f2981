"""A scripted OpenAI-compatible server on loopback.

    with ModelServer() as model:
        model.export(monkeypatch)  # OPENAI_BASE_URL and OPENAI_API_KEY; or pass model.env on
        model.script = lambda ask: "30 days" if "policy" in ask.system else "Sure!"
        model.play(call("search", query="x"), "Found it.")  # or the steps of each turn

A reply is text, a `call`, a list of both, a `Chunks`, a `CutOff` or a `Failure`. A script may
block.
"""

import itertools
import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

API_KEY = "scripted-model-key"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}  # of every reply

_numbers = itertools.count(1)


@dataclass(frozen=True)
class Call:
    name: str
    args: dict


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
class Failure:
    message: str
    status: int = 400


@dataclass(frozen=True)
class Ask:
    """One request to the model."""

    body: dict
    authorization: str

    @property
    def model(self):
        return self.body["model"]

    @property
    def system(self):
        return "\n".join(self._texts(self.body["messages"], "system", "developer"))

    @property
    def prompts(self):
        return self._texts(self.body["messages"], "user")

    @property
    def prompt(self):
        return self.prompts[-1]

    @property
    def tools(self):
        """The names of the tools on offer."""
        return {tool["function"]["name"] for tool in self.body.get("tools", [])}

    @property
    def results(self):
        """What the tools have answered since the last prompt."""
        return self._texts(self._turn(), "tool")

    @property
    def step(self):
        """How often the model has replied since the last prompt."""
        return len(self._texts(self._turn(), "assistant"))

    def _turn(self):
        return [*itertools.takewhile(lambda m: m["role"] != "user", self.body["messages"][::-1])][
            ::-1
        ]

    @staticmethod
    def _texts(messages, *roles):
        contents = [m.get("content") or "" for m in messages if m["role"] in roles]
        return [
            c if isinstance(c, str) else "".join(b.get("text", "") for b in c) for c in contents
        ]


def steps(*replies):
    """A script that gives these replies in each turn. One may be a function of the Ask."""

    def script(ask):
        reply = replies[min(ask.step, len(replies) - 1)]
        return reply(ask) if callable(reply) else reply

    return script


class ModelServer:
    """`script` turns an Ask into a reply, and `asks` holds every Ask so far.

    `unrouted` holds the bodies of requests to any other API, which get 404.
    """

    def __init__(self, script=None):
        self.reset()
        self.script = script or self.script

    def reset(self):
        self.script = lambda ask: f"You said: {ask.prompt}"
        self.asks = []
        self.unrouted = []

    def play(self, *replies):
        self.script = steps(*replies)

    @property
    def env(self):
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": API_KEY}

    def export(self, monkeypatch):
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)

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
        if self.path != "/v1/chat/completions":
            self.server.model.unrouted.append(body)
            return self._send(404, {"error": {"message": f"no route {self.path}"}})
        ask = Ask(body, self.headers.get("Authorization", ""))
        self.server.model.asks.append(ask)
        reply = self.server.model.script(ask)
        if isinstance(reply, Failure):
            return self._send(reply.status, {"error": {"message": reply.message}})
        head = {"id": f"chat-{next(_numbers)}", "created": 0, "model": ask.model}
        texts, calls = _parts(reply.reply if isinstance(reply, CutOff) else reply)
        finish = "tool_calls" if calls else "stop"
        if isinstance(reply, CutOff):
            finish = "length"
            for last in calls[-1:]:
                last["function"]["arguments"] = last["function"]["arguments"][:-3]
        if body.get("stream"):
            return self._send(200, _events(head, texts, calls, finish))
        message = {"role": "assistant", "content": "".join(texts), "tool_calls": calls or None}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        whole = {**head, "object": "chat.completion", "choices": [choice], "usage": USAGE}
        return self._send(200, whole)

    def _send(self, status, body):
        streamed = isinstance(body, str)
        with suppress(ConnectionError):  # the run was stopped meanwhile
            self.send_response(status)
            self.send_header(
                "Content-Type", "text/event-stream" if streamed else "application/json"
            )
            self.end_headers()
            self.wfile.write((body if streamed else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


def _parts(reply):
    texts, calls = [], []
    for part in reply if isinstance(reply, list) else [reply]:
        if isinstance(part, Call):
            function = {"name": part.name, "arguments": json.dumps(part.args)}
            calls.append({"id": f"call_{next(_numbers)}", "type": "function", "function": function})
        else:
            texts += part if isinstance(part, Chunks) else _halves(part)
    return texts, calls


def _events(head, texts, calls, finish):
    deltas = [{"role": "assistant", "content": ""}, *({"content": text} for text in texts)]
    for index, whole in enumerate(calls):
        start, rest = _halves(whole["function"]["arguments"])
        opening = {**whole, "function": {**whole["function"], "arguments": start}}
        for piece in (opening, {"function": {"arguments": rest}}):
            deltas.append({"tool_calls": [{"index": index, **piece}]})
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": finish}]
    chunks = [
        {**head, "object": "chat.completion.chunk", "choices": [{"index": 0, **choice}]}
        for choice in choices
    ]
    chunks.append({**chunks[-1], "choices": [], "usage": USAGE})
    return "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]
