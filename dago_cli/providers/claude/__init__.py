"""Claude Managed Agents."""
