"""Using a deployed agent: finding it by name, and talking to it."""
