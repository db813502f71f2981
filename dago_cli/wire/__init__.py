"""JSON that several services share, to and from values. Nothing here does I/O."""
