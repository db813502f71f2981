"""Find the agent, plan the change, apply it, and look back on it."""
