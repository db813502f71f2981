import pytest

from dago_cli.core import secret
from tests.support.mcp_server import McpTestServer


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    """No test may pass because an earlier one had its secret masked for the whole process."""
    monkeypatch.setattr(secret, "_api_keys", set())
    monkeypatch.setattr("dago_cli.providers.langsmith.registry.sleep", lambda seconds: None)
    monkeypatch.setattr("dago_cli.mcp_servers.oauth.LEAST_INTERVAL", 0.01)


@pytest.fixture(scope="session")
def _mcp_servers():
    with McpTestServer() as first, McpTestServer() as second:
        yield first, second


@pytest.fixture
def mcp(_mcp_servers):
    _mcp_servers[0].reset()
    return _mcp_servers[0]


@pytest.fixture
def other_mcp(_mcp_servers):
    _mcp_servers[1].reset()
    return _mcp_servers[1]


@pytest.fixture
def servers(dago, served):
    """Runs `dago mcp-servers ...` against `served`."""
    return lambda *args, **options: dago("mcp-servers", *args, **options)
