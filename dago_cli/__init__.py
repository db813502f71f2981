"""Plan and deploy LLM agents that live as folders in git."""
