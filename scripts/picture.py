"""Write docs/plan.svg: the output of a real `dago plan`, for the README."""

import io
import json
import os
import re
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests.support import cli
from tests.support.machine import machine_env
from tests.support.projects import edit_agent, make_project, write_files

PICTURE = Path(__file__).resolve().parent.parent / "docs" / "plan.svg"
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
    return cli.run("plan", "--dir", project, terminal=True).ok().stdout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= machine_env(Path(scratch))
        os.environ |= {"DAGO_WORKSPACE": "local", "TERM": "xterm", "NO_COLOR": "", "COLUMNS": "80"}
        output = plan(Path(scratch))
    console = Console(record=True, width=80, file=io.StringIO())
    console.print(Text.from_ansi(f"$ dago plan\n{output.rstrip()}"))
    svg = console.export_svg(title="support", unique_id="plan")
    # Without the web fonts, the picture loads nothing from anywhere.
    svg = re.sub(r"\s*@font-face \{.*?\}|\s*<!--.*?-->", "", svg, flags=re.DOTALL)
    PICTURE.write_text(svg, encoding="utf-8", newline="\n")
