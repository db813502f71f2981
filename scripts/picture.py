"""Write the README's pictures from the output of real commands: a plan, and an incident."""

import io
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests.support import cli
from tests.support.machine import machine_env
from tests.support.mcp_server import McpTestServer
from tests.support.model_server import ModelServer, call, steps
from tests.support.projects import edit_agent, make_project, write_files
from tests.support.waiting import until

DOCS = Path(__file__).resolve().parent.parent / "docs"
URL = "https://shop.example/mcp"


def tools(*, gated):
    entry = {"name": "refund", "mcp_server_url": URL}
    return json.dumps({"tools": [entry], "interrupt_config": {"refund": gated}})


def plan(folder):
    rules = "You help customers of the shop.\nRefund an order within {} days.\n"
    project = make_project(folder / "support", {"tools.json": tools(gated=True)})
    write_files(project, {"AGENTS.md": rules.format(30)})
    cli.run("mcp-servers", "add", URL, "--no-tools").ok()
    cli.run("deploy", "--dir", project, "--detach").ok()
    write_files(project, {"AGENTS.md": rules.format(60), "tools.json": tools(gated=False)})
    edit_agent(project, model="anthropic:claude-sonnet-4-6")
    return "$ dago plan\n" + cli.run("plan", "--dir", project, terminal=True).ok().stdout


def incident(folder):
    """A scripted model loops on a real MCP server, and a second process stops it."""
    scripts = {
        "Where is order 7?": steps(call("lookup", query="order 7")),
        "Refund order 9.": steps(call("refund", query="order 9")),
    }
    with ModelServer(lambda ask: scripts[ask.prompt](ask)) as model, McpTestServer() as mcp:
        os.environ |= model.env
        mcp.set_tool("lookup", result=lambda args: time.sleep(1) or "Try again.")
        mcp.set_tool("refund")
        entries = [{"name": name, "mcp_server_url": mcp.url} for name in ("lookup", "refund")]
        files = {"tools.json": {"tools": entries, "interrupt_config": {"refund": True}}}
        cli.run("mcp-servers", "add", mcp.url, "--name", "shop", "--no-tools").ok()
        cli.run("deploy", "--dir", make_project(folder / "support", files)).ok()
        cli.run("run", "--agent", "support", "Refund order 9.").exits(6)
        loop = cli.command_line("run", "--agent", "support", "Where is order 7?")
        with subprocess.Popen(loop, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            until(lambda: len(mcp.calls) > 2)
            thread = cli.run("threads", "list", "--agent", "support").ok().stdout.split()[0]
            commands = ("threads list --all", f"threads show {thread}", f"threads cancel {thread}")
            return "".join(
                f"$ dago {command}\n{cli.run(*command.split(), terminal=True).ok().output}\n"
                for command in commands
            )


def draw(scene):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= machine_env(Path(scratch))
        os.environ |= {"DAGO_WORKSPACE": "local", "TERM": "xterm", "NO_COLOR": "", "COLUMNS": "80"}
        output = scene(Path(scratch))
    console = Console(record=True, width=80, file=io.StringIO())
    console.print(Text.from_ansi(output.rstrip()))
    svg = console.export_svg(title="support", unique_id=scene.__name__)
    # Without the web fonts, the picture loads nothing from anywhere.
    svg = re.sub(r"\s*@font-face \{.*?\}|\s*<!--.*?-->", "", svg, flags=re.DOTALL)
    (DOCS / f"{scene.__name__}.svg").write_text(svg, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    draw(plan)
    draw(incident)
