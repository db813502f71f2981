"""The formats of the files in a project."""
