"""Values and errors, with no I/O."""
