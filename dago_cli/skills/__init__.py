"""Skills copied from git repositories, and the record of where they came from."""
