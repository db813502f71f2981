"""The JSON of dago's own API and of LangChain's messages, to and from values, with no I/O."""
