"""Files and threads, for every layer above `core`."""
