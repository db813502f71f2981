"""The embedded workspace: SQLite in the user's data folder."""
