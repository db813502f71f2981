"""The JSON that LangSmith and dago's own workspace both speak."""
