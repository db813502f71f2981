"""The real deploy code against a real service, under seeded faults and interleavings."""
