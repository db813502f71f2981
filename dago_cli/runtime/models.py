"""Chat models, given their keys directly so that no .env enters the process's environment."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from dago_cli.core.vendors import MODEL_VENDORS
from dago_cli.runtime.blueprint import Blueprint, cannot_run

# The `max_retries` that means one try. A run retries by itself, and shows its waiting.
_ONE_TRY = {"anthropic": 0, "google_genai": 1, "openai": 0}

Models = Mapping[str, BaseChatModel]


def make_models(blueprint: Blueprint, variables: Mapping[str, str]) -> Models:
    """By model id. The first call is slow, since it imports the providers."""
    wanted = dict.fromkeys(role.model for role in blueprint.roles)
    return {model_id: make_model(model_id, variables, one_try=True) for model_id in wanted}


def make_model(
    model_id: str, variables: Mapping[str, str], *, one_try: bool = False
) -> BaseChatModel:
    provider, _, name = model_id.partition(":")
    if not (provider and name):
        raise cannot_run(
            f"The model `{model_id}` does not name its provider.",
            hint="Write it as provider:model, such as openai:gpt-5.5.",
        )
    provider = provider.replace("-", "_").lower()
    vendor = MODEL_VENDORS.get(provider)
    names = vendor.key_variables if vendor else (f"{provider.upper()}_API_KEY",)
    key = _first(variables, names)
    base_url = _first(variables, vendor.endpoint_variables if vendor else ())
    # A missing package is named before a missing key.
    if key is None and vendor and find_spec(f"langchain_{provider}"):
        raise cannot_run(
            f"The model {model_id} needs {names[0]}, which is not set.",
            hint="Export it, or put it in the project's .env. A server without keys takes any"
            " value.",
            code="missing_key",
        )
    options: dict[str, Any] = {"api_key": key} if key else {}
    if base_url:
        options["base_url"] = base_url
    if one_try and provider in _ONE_TRY:
        options["max_retries"] = _ONE_TRY[provider]
    if provider == "openai":
        # Compatible servers speak chat completions. OpenAI's newer models want /responses.
        options["use_responses_api"] = not base_url
        options["stream_usage"] = True  # LangChain asks only OpenAI's own server for the count
    try:
        return _chat_model(name, provider, frozenset(os.environ.items()), **options)
    except ImportError as cause:
        message = f"The model {model_id} needs a package that is not installed. {cause}"
        hint = "Install it where dago is installed."
        raise cannot_run(message, hint=hint, code="missing_provider") from cause
    except Exception as cause:
        reason = " ".join(str(cause).split())
        raise cannot_run(f"The model {model_id} cannot be used: {reason}") from cause


def _first(variables: Mapping[str, str], names: Sequence[str]) -> str | None:
    return next(filter(None, map(variables.get, names)), None)


@lru_cache(maxsize=32)
def _chat_model(name: str, provider: str, environment: object, **options: Any) -> BaseChatModel:
    """Runs share a graph only if they share its models. Providers also read the `environment`."""
    model: BaseChatModel = init_chat_model(name, model_provider=provider, **options)
    return model
