"""A strict stand-in for Claude Managed Agents: no kinder than what is known of the service."""
