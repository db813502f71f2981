"""Whole processes, timed in turn against one loopback server. Run `make benchmark`."""
