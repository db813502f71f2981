"""`dago serve`: dago's own service over HTTP."""
