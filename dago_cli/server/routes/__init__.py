"""The routes of dago's own API. Each parses a request and calls one method of `service`."""
