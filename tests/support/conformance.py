"""dago as the client that the official MCP conformance suite judges.

    python -m tests.support.conformance FOLDER SUITE_COMMAND...

The suite starts a command for each scenario. To load dago only once, that command just asks this
process, which forks and acts as a user would. It notes in FOLDER how far it got.
"""

import asyncio
import json
import os
import re
import shlex
import socketserver
import subprocess
import sys
import webbrowser
from pathlib import Path

import dago_cli.commands.mcp_servers
import dago_cli.runtime.mcp.sign_in  # noqa: F401 (loaded before the forks)
from dago_cli.core.errors import WorkspaceError
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.runtime.mcp.session import McpSession
from tests.support import cli
from tests.support.machine import machine_env
from tests.support.oauth import browse

_ASK = """
import json, os, socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as link:
    given = [os.environ.get(f"MCP_CONFORMANCE_{name}") for name in ("SCENARIO", "CONTEXT")]
    link.sendall(json.dumps([*given, sys.argv[2]]).encode() + b"\\n")
    sys.exit(0 if link.recv(1) == b"y" else 1)
"""


def use_server(scenario, context, url):
    """Add the server, sign in whenever dago suggests it, and call its tool. Says how that ended."""
    client = []
    if secret := context.get("client_secret") or context.get("private_key_pem"):
        os.environ["SECRET"] = secret
        client = ["--client-id", context["client_id"], "--client-secret-env", "SECRET"]
    if "client-credentials" in scenario:
        client.append("--client-credentials")
    if scenario == "auth/basic-cimd":  # a metadata document's URL is its client's id
        client = ["--client-id", "https://conformance-test.local/client-metadata.json"]

    said = cli.run("mcp-servers", "add", "--name", "suite", url).output
    for _ in range(2):
        if suggested := re.search(r"`dago (mcp-servers connect [^`]+)`", said):
            connected = cli.run(*shlex.split(suggested[1]), *client)
            if connected.exit_code:
                return connected.stderr
        if (said := asyncio.run(_call_tool())) == "called":
            break
    return said


async def _call_tool():
    with LocalWorkspace() as workspace:
        session = McpSession(workspace.registry.list()[0])
        try:
            for tool in await session.tools():
                result = await session.call(tool.name, {"a": 1, "b": 2})
                if result.failed:
                    return result.content
            return "called"
        except WorkspaceError as error:
            return f"{error.message} {error.hint}"
        finally:
            await session.close()


class _Scenario(socketserver.StreamRequestHandler):
    def handle(self):
        scenario, context, url = json.loads(self.rfile.readline())
        home = Path(sys.argv[1], "homes", scenario)
        home.mkdir(parents=True)
        os.environ.update(machine_env(home), DAGO_WORKSPACE="local")
        outcome = use_server(scenario, json.loads(context or "{}"), url)
        (home / "outcome").write_text(outcome)
        self.wfile.write(b"y" if outcome == "called" else b"n")


class _Server(socketserver.ForkingTCPServer):
    request_queue_size = 64
    timeout = 0.1


def main():
    folder = Path(sys.argv[1])
    (folder / "ask.py").write_text(_ASK)
    webbrowser.open = browse
    with _Server(("127.0.0.1", 0), _Scenario) as server:
        ask = [sys.executable, "-IS", str(folder / "ask.py"), str(server.server_address[1])]
        with subprocess.Popen([*sys.argv[2:], "--command", shlex.join(ask)]) as suite:
            while suite.poll() is None:
                server.handle_request()


if __name__ == "__main__":
    main()
