"""One replica on PostgreSQL: its memory with 200 runs at once, and its speed beside Aegra.

Aegra is measured if AEGRA_PYTHON names a Python that has `aegra-api`, `deepagents` and
`langchain-openai`, and `redis-server` is on the PATH. It needs Linux, whose /proc it reads.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from statistics import median

import httpx
from httpx_sse import connect_sse

from benchmarks.bench import program
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.store.keys import KeyStore
from dago_cli.system.tasks import each
from tests.support.cluster import SECRET_KEY
from tests.support.machine import machine_env
from tests.support.mcp_server import McpTestServer
from tests.support.model_server import Chunks, ModelServer, call
from tests.support.postgres import Postgres, programs
from tests.support.running import add_agent, register, tools_json
from tests.support.waiting import until

AT_ONCE = 200
CLIENTS = 16
RUNS = 160  # in each round
WORDS = Chunks(f"word{number} " for number in range(20))

_GRAPH = """from deepagents import create_deep_agent
from langchain_openai import ChatOpenAI
model = ChatOpenAI(model="main", use_responses_api=False, stream_usage=True)
graph = create_deep_agent(model, system_prompt="MAIN")
"""


def serving(folder, runs):
    if not (programs() and sys.platform == "linux"):
        return print("\nServing is measured on Linux, with PostgreSQL installed.")
    with Postgres(fsync=True) as postgres, ModelServer() as model, contextlib.ExitStack() as stack:
        env = os.environ | machine_env(folder) | model.env | {"NO_PROXY": "127.0.0.1"}
        env["LANGCHAIN_OPENAI_STREAM_CHUNK_TIMEOUT_S"] = "600"  # the first run waits for the last
        with McpTestServer() as mcp, _dago(folder, env, postgres, mcp) as server:
            _hold_many(server, model)
        servers = {"dago": stack.enter_context(_dago(folder, env, postgres))}
        if python := os.environ.get("AEGRA_PYTHON"):
            servers["Aegra"] = stack.enter_context(_aegra(folder, env, postgres, python))
        model.play(["Noting. ", call("write_file", file_path="/note.md", content="A note.")], WORDS)
        return _race(servers, model, runs)


def _hold_many(server, model):
    """Each has its stream and an MCP session open, and all wait for the model at once."""
    together, arriving = threading.Barrier(AT_ONCE, timeout=600), threading.Semaphore(CLIENTS)

    def last_reply(ask):
        arriving.release()
        together.wait()
        return WORDS

    def run(_):
        arriving.acquire()
        try:
            server.run()
        except BaseException:
            together.abort()  # or the others would wait for it
            arriving.release(AT_ONCE)
            raise

    model.play(call("search", query="x"), last_reply)
    each(run, range(AT_ONCE), jobs=AT_ONCE)
    status = Path(f"/proc/{server.pid}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    print(f"\n{AT_ONCE} runs at once on one replica: {peak:.0f} MB at the peak")


def _race(servers, model, rounds):
    """In turn, so that noise falls on both alike. The first round warms them up."""
    samples = {name: [] for name in servers}
    for _ in range(rounds + 1):
        for name, server in servers.items():
            model.asks.clear()
            first_token = median(server.run() for _ in range(15))
            cpu, started = server.cpu(), time.perf_counter()
            loaded = median(each(lambda _, run=server.run: run(), range(RUNS), jobs=CLIENTS))
            rate, used = RUNS / (time.perf_counter() - started), (server.cpu() - cpu) / RUNS
            samples[name].append((rate, used * 1000, first_token * 1000, loaded * 1000))
    head = f"runs a second | its CPU a run | first token, alone | among {CLIENTS}"
    print(f"\n| server | {head} |\n|" + " --- |" * 5)
    for name, taken in samples.items():
        rate, *times = map(median, zip(*taken[1:], strict=True))
        print(f"| {name} | {rate:.1f} |", *(f"{ms:.0f} ms |" for ms in times))


class _Driver:
    """A client of dago's server. A run takes two requests, there and on Aegra."""

    def __init__(self, process, url, agent, headers=None):
        self.pid, self._agent = process.pid, agent
        limits = httpx.Limits(max_connections=None, keepalive_expiry=2)
        self._http = httpx.Client(base_url=url, headers=headers, timeout=300, limits=limits)
        until(lambda: self._answers() or process.poll() is not None, 120, every=0.2)
        assert process.poll() is None, f"{process.args} did not start"

    def run(self):
        """A new thread and a streamed run. Gives the seconds from asking for it to a token."""
        thread = self._http.post("/threads", json=self._agent).raise_for_status().json()
        path, body = self._request(thread)
        started, first, text = time.perf_counter(), None, ""
        with connect_sse(self._http, "POST", path, json=body) as source:
            for event in source.iter_sse():
                if event.data and (piece := self._text(event)):
                    first, text = first or time.perf_counter(), text + piece
        assert text.endswith("".join(WORDS)), text
        return first - started

    def _request(self, thread):
        return f"/threads/{thread['id']}/runs", {"prompt": "Go.", "stream": True}

    def _text(self, event):
        data = event.json()
        return data["text"] if data["type"] == "text" else ""

    def cpu(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def _answers(self):
        with contextlib.suppress(httpx.TransportError):
            return self._http.get("/")


class _AegraDriver(_Driver):
    def _request(self, thread):
        prompt = {"messages": [{"role": "user", "content": "Go."}]}
        body = {**self._agent, "input": prompt, "stream_mode": ["messages-tuple"]}
        return f"/threads/{thread['thread_id']}/runs/stream", body

    def _text(self, event):
        return event.json()[0]["content"] if event.event == "messages" else ""


@contextlib.contextmanager
def _dago(folder, env, postgres, mcp=None):
    url, port = postgres.new_database(), _free_port()
    with LocalWorkspace(url) as workspace:
        _, key = KeyStore(workspace.database).add("benchmark", "run")
        agent = add_agent(workspace, {"tools.json": tools_json(mcp, "search")} if mcp else {})
        register(workspace, *filter(None, [mcp]))
    env = env | {"DAGO_DATABASE_URL": url, "DAGO_SECRET_KEY": SECRET_KEY}
    with _process(
        program("dago", "serve", "--behind-proxy", "--port", port), folder, env
    ) as server:
        root = f"http://127.0.0.1:{port}/v1/dago"
        yield _Driver(server, root, {"agent_id": agent}, {"Authorization": f"Bearer {key.value}"})


@contextlib.contextmanager
def _aegra(folder, env, postgres, python):
    """With its Redis workers, which is how its runs outlast a crash. The rest is its default."""
    port, redis_port = _free_port(), _free_port()
    (folder / "agent.py").write_text(_GRAPH)
    (folder / "aegra.json").write_text(json.dumps({"graphs": {"agent": "./agent.py:graph"}}))
    env = env | {"DATABASE_URL": postgres.new_database(), "ENV_MODE": "PRODUCTION"}
    env |= {"REDIS_BROKER_ENABLED": "true", "REDIS_URL": f"redis://127.0.0.1:{redis_port}/0"}
    redis = ["redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--save", ""]
    aegra = [python, "-m", "uvicorn", "aegra_api.main:app", "--host", "127.0.0.1", "--port", port]
    with _process(redis, folder, env), _process(aegra, folder, env) as server:
        yield _AegraDriver(server, f"http://127.0.0.1:{port}", {"assistant_id": "agent"})


@contextlib.contextmanager
def _process(command, folder, env):
    with (folder / "servers.log").open("ab") as log:
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])
