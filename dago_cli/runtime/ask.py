"""One question to a model, with no harness and no tools."""

from __future__ import annotations

from collections.abc import Mapping

from langsmith import tracing_context

from dago_cli.core.errors import DagoError
from dago_cli.core.secret import hide_api_keys
from dago_cli.runtime.models import make_model
from dago_cli.system.tasks import within


class Asker:
    def __init__(self, model_id: str, variables: Mapping[str, str]) -> None:
        self._model = make_model(model_id, variables)

    def ask(self, instructions: str, question: str, timeout: float) -> str:
        """Raises DagoError, whatever goes wrong."""

        def call() -> str:
            with tracing_context(enabled=False):
                return self._model.invoke([("system", instructions), ("user", question)]).text

        try:
            return within(timeout, call)
        except Exception as cause:
            raise DagoError(hide_api_keys(f"{type(cause).__name__}: {cause}")[:500]) from cause
