"""Fixtures that open workspaces: of each kind, or on a server with scripted replies."""

from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from dago_cli.core.secret import Secret
from dago_cli.core.target import Target
from dago_cli.providers.table import connect
from dago_cli.server import certificate
from tests.support.scripted import Scripted

LANGSMITH = ("deepagents", "fleet")
OWN = ("local", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("serve", "postgres")))


@pytest.fixture(scope="session")
def _certificates(tmp_path_factory):
    folder, pem = tmp_path_factory.mktemp("tls"), certificate.new_key_pair(datetime.now(UTC))
    (folder / "server.pem").write_bytes(pem)
    (folder / "ca.pem").write_bytes(certificate.authority(pem))
    return folder


@pytest.fixture
def scripted(home, _certificates, monkeypatch, sleeps):
    monkeypatch.setenv("SSL_CERT_FILE", str(_certificates / "ca.pem"))
    with Scripted(_certificates / "server.pem") as server:
        yield server


@pytest.fixture
def open_scripted(scripted):
    """Call it with an API to open a workspace on `scripted`, as a new run of dago would."""
    with ExitStack() as stack:

        def open_(api, *, endpoint=scripted.endpoint, **more):
            target = Target(endpoint, api_key=Secret("key-for-tests"), api=api, **more)
            return stack.enter_context(connect(target))

        yield open_


def each_workspace(*kinds):
    """A fixture that opens each of these kinds, which is also the one that `dago(...)` reaches."""
    return pytest.fixture(params=kinds, name="workspace")(_open)


def _open(request, home, monkeypatch):
    if request.param == "local":
        monkeypatch.setenv("DAGO_WORKSPACE", "local")
        target = Target("local")
    elif request.param == "claude":
        monkeypatch.setenv("DAGO_WORKSPACE", "claude")
        target = request.getfixturevalue("claude").target()
    elif request.param in ("serve", "postgres"):
        served = request.getfixturevalue("own_server")
        if request.param == "postgres":
            served.move_to(request.getfixturevalue("postgres_url"))
        target = served.target()
    else:
        served = request.getfixturevalue("served")
        served.apis = (request.param,)
        target = served.target()
    with connect(target) as opened:
        assert opened.api == {"serve": "dago", "postgres": "dago"}.get(request.param, request.param)
        yield opened
