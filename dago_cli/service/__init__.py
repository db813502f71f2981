"""dago's own service: its rules, as methods that `-w local` and `dago serve` both call."""
