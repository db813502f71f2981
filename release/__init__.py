"""The maintainer's side of updates. Run `python -m release --help` in a checkout."""
