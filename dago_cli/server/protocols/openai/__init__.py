"""OpenAI's API, in which a model is an agent and a response is a run."""
