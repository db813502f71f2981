"""The middleware that the harness puts around each call of a model or a tool."""
