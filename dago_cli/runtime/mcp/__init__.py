"""The MCP client. `lazy` and `sessions` can be imported without the MCP SDK."""
