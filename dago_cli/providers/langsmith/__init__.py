"""LangSmith over HTTPS, in its `fleet` and `deepagents` spellings."""
