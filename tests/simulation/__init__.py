"""The real deploy code against the local server, under seeded faults and interleavings."""
