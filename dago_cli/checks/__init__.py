"""A project's checks: reading them, running them and reporting on them."""
