"""The routes that dago adds to LangSmith's APIs, below /v1/dago."""
