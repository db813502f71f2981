"""What dago runs agents with: the harness, the models, the MCP client and the sandbox."""
