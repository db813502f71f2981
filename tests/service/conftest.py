from tests.support.running import _servers, local, mcp, model, other_mcp, remote  # noqa: F401
