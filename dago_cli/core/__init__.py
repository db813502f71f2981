"""Frozen values, the error family and the few helpers that every layer shares."""
