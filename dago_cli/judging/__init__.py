"""Judging a run: for a check on this machine, and for a monitor on the server."""
