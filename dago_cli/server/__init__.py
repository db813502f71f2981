"""`dago serve`: the local workspace behind both HTTP APIs."""
