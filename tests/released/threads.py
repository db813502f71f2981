"""Run by 211eecc: leaves a long, a paused and an unfinished thread, and prints their ids."""

import json
import os
import sys
import time
from pathlib import Path

from dago_cli.ops.talk import Conversation
from dago_cli.providers.local.admission import Order, admit
from dago_cli.providers.local.attempt import Attempt
from dago_cli.providers.local.replica import Replica
from dago_cli.providers.local.setting import live_revision
from dago_cli.providers.local.workspace import LocalWorkspace
from dago_cli.store import runs
from dago_cli.store.backup import back_up

from dago_cli.runtime.execute import in_background

location, backup, mcp_url = sys.argv[1:]
workspace = LocalWorkspace(location if "://" in location else Path(location))
workspace.registry.create(name="shop", url=mcp_url)
tools = [{"name": name, "mcp_server_url": mcp_url} for name in ("send", "pay")]
tools_json = json.dumps({"tools": tools, "interrupt_config": {"pay": True}})
files = {"AGENTS.md": b"MAIN", "tools.json": tools_json.encode()}
agent, served = (
    workspace.trees.create({"name": model, "model": model}, files, idempotency_key="").id
    for model in ("openai:main", os.environ["MODEL"])
)

long = Conversation.start(workspace.runs, agent)
assert long.say("Write.").status == "completed"
paused = Conversation.start(workspace.runs, agent).say("Pay.")
back_up(workspace.database, Path(backup))

unfinished, replica = workspace.runs.create_thread(served), Replica(workspace.database, 5)
replica.beat()
order = Order(
    thread_id=unfinished, agent_id=served, messages=[{"role": "user", "content": "Send."}]
)
with workspace.database.write() as db:
    admit(db, order, "unfinished", live_revision(workspace.store, served), durable=True)
    in_background(Attempt(workspace, runs.claim(db, "unfinished", replica.id)).work())
while not Path("in flight").exists():
    time.sleep(0.01)
print(json.dumps([agent, long.thread_id, paused.thread_id, unfinished]), flush=True)
os._exit(0)
