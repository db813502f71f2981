"""The threads and runs that the released version left behind go on in this one."""

import asyncio
import json
from pathlib import Path

import pytest

from dago_cli.core.runs import Started
from dago_cli.ops.conversation import Conversation
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.engine.queue import Engine, EngineOptions
from dago_cli.service.engine.streams import Numbered
from dago_cli.service.runs import RunService
from dago_cli.service.store.backup import restore
from dago_cli.service.store.sealing import Sealer
from tests.released.conftest import python
from tests.support.cluster import SECRET_KEY
from tests.support.model_server import call, delegate, steps
from tests.support.running import said_by_tools

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

NOTES = [
    call("write_file", file_path=f"/{number}.md", content=f"N{number}") for number in range(30)
]
SCRIPTS = {
    "Write.": steps(*NOTES, "Written."),
    "Read.": steps(
        *[call("ls", path="/")] * 25, call("read_file", file_path="/0.md"), said_by_tools
    ),
    "Pay.": steps(delegate("general-purpose", "Inner."), said_by_tools),
    "Inner.": steps(call("pay"), "Paid."),
    "Send.": steps(["One.", call("send", query="done")], call("send", query="lost"), said_by_tools),
}


async def answer(arguments):
    if arguments["query"] == "lost":
        Path("in flight").touch()
        await asyncio.sleep(2)
    return "sent"


async def events_of(workspace, run_id):
    return [i.event async for i in RunService(workspace).follow(run_id) if isinstance(i, Numbered)]


def test_its_threads_backups_and_unfinished_runs_go_on(
    request, released_source, location, model, mcp, monkeypatch, tmp_path
):
    monkeypatch.setenv("DAGO_SECRET_KEY", SECRET_KEY)
    # A model is bound to its event loop, and the engine has one of its own.
    monkeypatch.setenv("MODEL", f"openai:upgraded-{isinstance(location, str)}")
    model.script = lambda ask: SCRIPTS[ask.prompt](ask)
    mcp.set_tool("send", result=answer)
    mcp.set_tool("pay")
    program, backup = Path(__file__).with_name("threads.py"), tmp_path / "backup"
    left = python(released_source, program, location, backup, mcp.url).ok()
    agent, long, paused, unfinished = json.loads(left.stdout)

    with LocalWorkspace(location) as workspace:
        statuses = [workspace.runs.thread(each).status for each in (long, paused, unfinished)]
        assert statuses == ["idle", "paused", "running"]
        options = EngineOptions(concurrency=1, dead_after=3, max_steps=None)
        with Engine(workspace, options, lambda run: None, lambda *_, **__: None):
            first, *_, end = asyncio.run(events_of(workspace, "unfinished"))
        assert first == Started(2) and end.response.startswith("sent | The reply was lost")
        assert [sent["query"] for _, sent in mcp.calls] == ["done", "lost"]
        entries = workspace.threads.transcript(unfinished).entries
        assert [e.text for e in entries if e.kind in ("prompt", "reply")][:-1] == ["Send.", "One."]
        carry_on(workspace, agent, long, paused)

    on_postgres = isinstance(location, str)
    empty = (
        request.getfixturevalue("postgres").new_database() if on_postgres else tmp_path / "new.db"
    )
    with LocalWorkspace(empty) as workspace:
        restore(workspace.database, backup, Sealer.from_environment())
        carry_on(workspace, agent, long, paused)


def carry_on(workspace, agent, long, paused):
    assert Conversation.join(workspace.runs, paused, agent).decide(True).response == "Paid."
    assert len(workspace.threads.transcript(long).entries) == 2 + 2 * len(NOTES)
    assert Conversation.join(workspace.runs, long, agent).say("Read.").response.endswith("N0")
