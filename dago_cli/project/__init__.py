"""A folder on disk, to and from an AgentSpec."""
