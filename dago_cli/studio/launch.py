"""Starting and stopping `langgraph dev` for a project."""

from __future__ import annotations

import json
import logging
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dago_cli.config.paths import data_dir
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import DagoError, cannot_run
from dago_cli.core.hints import suggest
from dago_cli.http.client import httpx
from dago_cli.project.model import ProjectRef
from dago_cli.runtime.blueprint import Blueprint, make_blueprint
from dago_cli.system.disk import write_atomic
from dago_cli.system.tasks import Task

GRAPH = "agent"
PROJECT_VARIABLE = "DAGO_DEV_PROJECT"
ENV_VARIABLE = "DAGO_DEV_ENV"
START_SECONDS = 120.0

_STUDIO = "https://smith.langchain.com"
_CONFIG = {
    "dependencies": ["."],
    "graphs": {GRAPH: "dago_cli.studio.graph:make_graph"},
    "disable_persistence": True,
}
# Given a key or an endpoint under these names, the server sends traces, metrics and usage there.
_WITHHELD = ("LANGSMITH_", "LANGCHAIN_", "LANGGRAPH_", "OTEL_", "LSD_", "CUSTOM_LSD_")
_SWITCHES = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "OTEL_ENABLED": "false",
    "LOG_COLOR": "false",
    "PYTHONIOENCODING": "utf-8",
    "PYTHONUNBUFFERED": "1",
}
_ERROR_LINE = re.compile(r"(?:ValueError: |(?=[\w.]*(?:Error|Exception): ))(.+)")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DevServer:
    url: str
    process: subprocess.Popen[str]

    @property
    def studio_url(self) -> str:
        return f"{_STUDIO}/studio/?baseUrl={self.url}"

    def try_agent(self) -> None:
        """Have the agent built once, so that what is wrong with it is said now."""
        with suppress(httpx.TransportError):
            httpx.get(
                f"{self.url}/assistants/{GRAPH}/graph", trust_env=False, timeout=START_SECONDS
            )

    def wait(self) -> None:
        """Returns only by an error, since the server runs until it is stopped."""
        while self.process.poll() is None:
            time.sleep(0.2)
        raise _stopped(self.process)


def server_environment(shell: Mapping[str, str], project: ProjectRef) -> dict[str, str]:
    regions = (_STUDIO.replace("//", f"//{region}") for region in ("", "eu.", "apac.", "aws."))
    # The server's own default would let any web page that the user visits run the agent.
    defaults = {"CORS_ALLOW_ORIGINS": ",".join(regions), "LOG_LEVEL": "WARNING"}
    kept = {name: value for name, value in shell.items() if not name.upper().startswith(_WITHHELD)}
    ours = {
        PROJECT_VARIABLE: str(project.root),
        ENV_VARIABLE: project.env or "",
        "DAGO_DATA_DIR": str(data_dir().absolute()),
    }
    return defaults | kept | _SWITCHES | ours


def studio_blueprint(spec: AgentSpec) -> Blueprint:
    if (blueprint := make_blueprint(spec)).sandboxed:
        raise cannot_run(
            "Studio has no sandbox, because its server cannot keep a thread's files.",
            hint=f"Talk to the folder with `{suggest('run --draft')}`.",
        )
    return blueprint


@contextmanager
def dev_server(
    project: ProjectRef, host: str, port: int, *, on_error: Callable[[str], None]
) -> Iterator[DevServer]:
    """A server that answers. `on_error` is told of the errors in its log."""
    port = _free_port(host, port)
    url = f"http://{'127.0.0.1' if host in ('', '0.0.0.0') else host}:{port}"
    options = ["--host", host, "--port", str(port), "--no-browser", "--no-reload"]
    with _scratch_folder(project.root) as folder:
        (folder / "langgraph.json").write_text(json.dumps(_CONFIG, indent=2), encoding="utf-8")
        process = subprocess.Popen(
            # Building the graph imports providers, which the server would count as blocking.
            [sys.executable, "-m", "langgraph_cli", "dev", *options, "--allow-blocking"],
            cwd=folder,
            env=server_environment(os.environ, project),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        relay = Task(lambda: _relay(process, on_error))
        try:
            _wait_until_up(process, url)
            yield DevServer(url, process)
        finally:
            _stop(process)
            relay.result()


@contextmanager
def _scratch_folder(root: Path) -> Iterator[Path]:
    """New each time, because the server loads code and pickles from the folder it starts in."""
    parent = root / ".dago"
    if parent.is_symlink() or parent.is_file():
        raise DagoError(f"{parent} is not a plain folder.", hint="Move it out of the way.")
    if not (parent / ".gitignore").exists():
        write_atomic(parent / ".gitignore", b"*\n")
    with tempfile.TemporaryDirectory(prefix="dev-", dir=parent, ignore_cleanup_errors=True) as name:
        yield Path(name)


def _free_port(host: str, port: int) -> int:
    """Asked first, because the server would quietly take another port."""
    if ":" in host:
        raise DagoError(
            "--host takes a name or an IPv4 address, with no port.",
            hint="The default is 127.0.0.1.",
        )
    try:
        with socket.create_server((host, port)) as listener:
            return int(listener.getsockname()[1])
    except (OSError, TypeError) as cause:
        reason = str(getattr(cause, "strerror", None) or cause).partition(" (while")[0]
        raise DagoError(
            f"dago dev cannot listen on {host}, port {port}: {reason}.",
            hint="Choose another --port or --host.",
            code="cannot_listen",
        ) from cause


def _relay(process: subprocess.Popen[str], on_error: Callable[[str], None]) -> None:
    assert process.stdout is not None
    last = None
    with process.stdout as lines:
        for line in lines:
            _log.debug("%s", line.rstrip())
            # Its tracebacks run to pages, and end with what a user needs.
            if (match := _ERROR_LINE.match(line)) and match[1] != last:
                on_error(last := match[1])


def _wait_until_up(process: subprocess.Popen[str], url: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False, timeout=2) as client:
        while process.poll() is None:
            with suppress(httpx.TransportError):
                if client.get(f"{url}/ok").is_success:
                    return
            if time.monotonic() > deadline:
                raise DagoError(f"langgraph dev did not answer within {START_SECONDS:g} s.")
            time.sleep(0.2)
    raise _stopped(process)


def _stop(process: subprocess.Popen[str]) -> None:
    process.terminate()
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
    finally:
        process.kill()
        process.wait()


def _stopped(process: subprocess.Popen[str]) -> DagoError:
    return DagoError(
        f"langgraph dev stopped with exit code {process.returncode}.",
        hint="Run it again with --debug to see its log.",
        code="dev_server",
    )
