"""Deploying to a service where an agent is settings and a tree of files.

LangSmith and dago's own workspace are such services. dago's records are one more file there, the
manifest, and a few markers among the agent's `extras`.
"""
