"""LangSmith's two agent APIs and its hub, no kinder than their contract."""
