"""All of the service's SQL, for SQLite and PostgreSQL."""
