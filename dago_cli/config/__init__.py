"""The user's side of a set-up: config file, .env files and credentials."""
