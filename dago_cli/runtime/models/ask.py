"""One question to a model, with no harness and no tools."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage
from langsmith import tracing_context

from dago_cli.core.errors import DagoError
from dago_cli.core.secret import hide_api_keys
from dago_cli.core.usage import Tokens
from dago_cli.runtime.models.chat import drop_store_if_refused, make_model
from dago_cli.system.tasks import within
from dago_cli.wire.messages import tokens_of


class Asker:
    """Asks a model single questions. `usage` has the tokens of each answer so far."""

    def __init__(self, model_id: str, variables: Mapping[str, str]) -> None:
        self._model = make_model(model_id, variables)
        self._model_id = model_id
        self.usage: list[Tokens] = []

    def ask(self, instructions: str, question: str, schema: dict[str, Any], timeout: float) -> str:
        """The answer's text, held to the JSON Schema if the model has structured output.

        Raises DagoError, whatever goes wrong.
        """
        messages = [("system", instructions), ("user", question)]
        try:
            return within(timeout, lambda: self._answer(messages, schema))
        except Exception as cause:
            raise DagoError(hide_api_keys(f"{type(cause).__name__}: {cause}")[:500]) from cause

    def _answer(self, messages: list[tuple[str, str]], schema: dict[str, Any]) -> str:
        with tracing_context(enabled=False):
            if (self._model.profile or {}).get("structured_output"):
                bound: Any = self._model.with_structured_output(
                    schema, method="json_schema", include_raw=True
                )
                try:
                    return self._counted(bound.invoke(messages)["raw"])
                except Exception as cause:
                    # A gateway may serve the model under its usual name, without that feature.
                    if getattr(cause, "status_code", None) not in (400, 422):
                        raise
            try:
                return self._counted(self._model.invoke(messages))
            except Exception as cause:
                if not drop_store_if_refused(self._model, cause):
                    raise
            return self._counted(self._model.invoke(messages))

    def _counted(self, reply: AIMessage) -> str:
        tokens = tokens_of({"usage_metadata": reply.usage_metadata})
        self.usage.append(replace(tokens, model=self._model_id))
        return reply.text
