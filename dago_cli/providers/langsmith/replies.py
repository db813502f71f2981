"""The names that agents.py and hub.py import from here."""

from dago_cli.http.replies import NoRouteError
from dago_cli.providers.langsmith.http import VagueNotFoundError

__all__ = ["DOCTOR", "NoRouteError", "VagueNotFoundError"]

DOCTOR = "If it goes on, run `dago doctor --online`."
