"""The command line: each module parses, calls a feature package and prints."""
