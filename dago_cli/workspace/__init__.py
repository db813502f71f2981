"""What a workspace can do, as protocols with no I/O."""
