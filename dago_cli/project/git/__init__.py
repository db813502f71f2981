"""What git says about a project."""
