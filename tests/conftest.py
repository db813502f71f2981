"""Every test gets a scratch HOME, no keyring, no browser and no network beyond loopback."""

import gc
import ipaddress
import os
import re
import signal
import socket
import webbrowser

import pytest
from hypothesis import HealthCheck, settings

from dago_cli.runtime import backoff
from tests.support import cli
from tests.support.machine import machine_env

pytest_plugins = [
    "tests.support.fixtures",
    "tests.support.postgres",
    "tests.support.claude.fixtures",
]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, which the tests' processes would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The harness brings many objects, which each full collection would walk.
gc.set_threshold(50_000)

_PATIENCE = backoff.ONE_SHOT_SECONDS, backoff.DURABLE_SECONDS
_FOREIGN = (
    "OTEL_",
    "LANGSMITH_",
    "LANGCHAIN_",
    "DAGO_",
    "GITHUB_",
    "OPENAI_",
    "ANTHROPIC_",
    "SSL_CERT_",
)


def pytest_ignore_collect(collection_path, config):
    """The fast run imports no file that is slow as a whole, since some load large libraries."""
    if config.option.markexpr == "not slow" and collection_path.match("test_*.py"):
        source = collection_path.read_text(encoding="utf-8")
        if re.search(r"^pytestmark = \[?\s*pytest\.mark\.slow", source, re.MULTILINE):
            return True
    return None


@pytest.fixture(autouse=True)
def home(tmp_path_factory, tmp_path, monkeypatch):
    """The scratch HOME. The test starts in its own empty `tmp_path`."""
    for name in list(os.environ):
        if name.startswith(_FOREIGN) or name.lower().endswith("_proxy") or name == "NO_COLOR":
            monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home")
    for name, value in machine_env(folder).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def new_machine(tmp_path_factory, monkeypatch):
    """Call it to move to a fresh HOME, as a CI runner would have."""

    def move():
        folder = tmp_path_factory.mktemp("home")
        for name, value in machine_env(folder).items():
            monkeypatch.setenv(name, value)
        return folder

    return move


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if not _is_loopback(host.decode() if isinstance(host, bytes) else host):
            raise socket.gaierror(socket.EAI_NONAME, f"tests may not look up {host}")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setattr(webbrowser, "open", lambda url, *a, **k: pytest.fail(f"opened {url}"))


@pytest.fixture(autouse=True)
def _no_early_connections(monkeypatch):
    """In this process there is no loading to overlap with, so the handshakes only cost time."""
    monkeypatch.setattr("dago_cli.http.ahead.CONNECTIONS", 0)


def _is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "", "localhost")


@pytest.fixture
def dago():
    """Run the command line in this process: `dago("deploy", "-w", "local").ok()`."""
    return cli.run


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("dago_cli.deploy.retries.sleep", lambda seconds: None)
    # A run in this process gives up on a failing model at once, unless the test asks for `waits`.
    monkeypatch.setattr(backoff, "ONE_SHOT_SECONDS", 0)
    monkeypatch.setattr(backoff, "DURABLE_SECONDS", 0)


@pytest.fixture
def waits(_no_pauses, monkeypatch):
    """The seconds of each wait for a model or a server, which pass on a clock of their own."""
    waited = []

    async def sleep(seconds):
        waited.append(seconds)

    monkeypatch.setattr(backoff, "ONE_SHOT_SECONDS", _PATIENCE[0])
    monkeypatch.setattr(backoff, "DURABLE_SECONDS", _PATIENCE[1])
    monkeypatch.setattr(backoff, "sleep", sleep)
    monkeypatch.setattr(backoff, "monotonic", lambda: sum(waited))
    return waited
