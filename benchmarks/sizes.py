"""The bytes that a served run sends and stores, beside the content that it carries."""

import contextlib
import os
import random
from typing import NamedTuple

from dago_cli.service.store import schema
from tests.support.machine import machine_env
from tests.support.mcp_server import McpTestServer
from tests.support.model_server import ModelServer, call
from tests.support.own_server import OwnServer
from tests.support.running import add_agent, register, tools_json
from tests.support.served import Port


class Size(NamedTuple):
    """`stored` counts the values in all tables, and `file` the SQLite file with its free pages."""

    content: int
    sent: int
    stored: int
    file: int


def tool_results(server, model, mcp, count, length):
    """One run, in which the agent fetches this many results of this length."""

    def script(ask):
        if not ask.tools:
            return "A summary."
        return call("fetch", query=str(len(mcp.calls))) if len(mcp.calls) < count else "."

    mcp.set_tool("fetch", result=lambda arguments: _text(arguments["query"], length))
    model.script = script
    register(server.workspace, mcp)
    agent = add_agent(server.workspace, {"tools.json": tools_json(mcp, "fetch")})
    size = _measure(server, model, agent, ["Go."], count * length)
    assert len(mcp.calls) == count
    return size


def turns(server, model, count, length):
    """One thread with this many prompts, each of which has a reply, both of this length."""
    model.script = lambda ask: _text(f"reply to {ask.prompt[:50]}", length)
    prompts = [_text(str(number), length) for number in range(count)]
    return _measure(server, model, add_agent(server.workspace), prompts, 2 * count * length)


def _text(seed, length):
    digits = random.Random(seed).randbytes(length // 2).hex()
    return "\n".join(digits[start : start + 99] for start in range(0, length, 100))


def _measure(server, model, agent, prompts, content):
    before, sent = _stored(server.workspace), 0
    with server.client(headers=server.key_header, timeout=600) as http:
        thread = http.post("/v1/dago/threads", json={"agent_id": agent}).json()["id"]
        for prompt in prompts:
            body = {"prompt": prompt, "stream": True}
            reply = http.post(f"/v1/dago/threads/{thread}/runs", json=body)
            assert '"error":null' in reply.text.splitlines()[-2], reply.text[-500:]
            sent += len(reply.content)
            del model.asks[:-1]  # each holds the whole thread
    stored, file = (now - then for now, then in zip(_stored(server.workspace), before, strict=True))
    return Size(content, sent, stored, file)


def _stored(workspace):
    with workspace.database.read() as db:
        rows = (row for table in schema.TABLES for row in db.execute(f"SELECT * FROM {table}"))
        values = sum(len(value) for row in rows for value in row if isinstance(value, str | bytes))
        pages, size = (
            db.execute(f"PRAGMA page_{what}").fetchone()[0] for what in ("count", "size")
        )
    return values, pages * size


def sizes(folder, runs):
    """The figures hardly vary, so each job runs once."""
    os.environ.update(machine_env(folder), NO_PROXY="127.0.0.1")
    print("\n| job | content | sent | stored | SQLite file |\n|" + " --- |" * 5)
    port = Port(folder)
    with port.listener, ModelServer() as model, McpTestServer() as mcp:
        os.environ.update(model.env)
        for name, job, *given in (
            ("20 results of 200 kB", tool_results, mcp, 20, 200_000),
            ("200 results of 200 kB", tool_results, mcp, 200, 200_000),
            ("100 turns of 2 kB", turns, 100, 1000),
            ("1,000 turns of 2 kB", turns, 1000, 1000),
        ):
            mcp.reset()
            (folder / name).mkdir()
            with contextlib.closing(OwnServer(folder / name, port)) as server:
                size = job(server, model, *given)
            print(f"| {name} |", *(f"{number / 1e6:.2f} MB |" for number in size), flush=True)
