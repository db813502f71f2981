"""Runs, from their admission to their end."""
