"""Fixtures that give a test a workspace."""
