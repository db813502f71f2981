"""How an agent or a subagent uses its model: `model_settings` in its agent.json."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

PREFIX = "model_settings."  # of their keys among an agent's settings
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class ModelSettings(NamedTuple):
    """Settings for calls to a model. None leaves one to the model's own default."""

    temperature: float | None = None
    max_tokens: int | None = None
    reasoning_effort: str | None = None
    context_window: int | None = None
    timeout_seconds: float | None = None
    fallback: str | None = None

    @classmethod
    def read(cls, values: Mapping[str, Any], prefix: str = "") -> ModelSettings:
        return cls(**{key: values.get(prefix + key) for key in cls._fields})

    def as_json(self) -> dict[str, Any]:
        """The settings that are set."""
        return {key: value for key, value in self._asdict().items() if value is not None}
