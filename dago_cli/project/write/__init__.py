"""Writing to a project's folder."""
