from tests.support.running import _servers, local, mcp, model, other_mcp, remote  # noqa: F401
from tests.support.workspaces import _certificates, open_scripted, scripted  # noqa: F401
