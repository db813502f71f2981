"""What the local workspace runs agents with: the harness and the MCP client."""
