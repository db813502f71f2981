"""One package for each kind of service. Only they know a wire format, a host or a key's name."""
