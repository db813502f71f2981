"""MCP servers: finding and changing them, syncing them from a file, and locking their tools."""
