"""Chat models, given their keys directly so that no .env enters the process's environment."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from dago_cli.runtime.blueprint import Blueprint, cannot_run

# The providers that cannot work without a key, with the variables that may hold it.
_KEY_NAMES = {
    "google_genai": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "mistralai": ("MISTRAL_API_KEY",),
    "perplexity": ("PERPLEXITY_API_KEY", "PPLX_API_KEY"),
} | {
    provider: (f"{provider.upper()}_API_KEY",)
    for provider in (
        *("anthropic", "baseten", "cohere", "deepseek", "fireworks", "groq", "openai"),
        *("openrouter", "together", "upstage", "xai"),
    )
}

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
    names = _KEY_NAMES.get(provider, (f"{provider.upper()}_API_KEY",))
    key = next(filter(None, map(variables.get, names)), None)
    # A missing package is named before a missing key.
    if key is None and provider in _KEY_NAMES and find_spec(f"langchain_{provider}"):
        raise cannot_run(
            f"The model {model_id} needs {names[0]}, which is not set.",
            hint="Export it, or put it in the project's .env. A server without keys takes any"
            " value.",
            code="missing_key",
        )
    options: dict[str, Any] = {"api_key": key} if key else {}
    if one_try and provider in _ONE_TRY:
        options["max_retries"] = _ONE_TRY[provider]
    if provider == "openai":
        base_url = variables.get("OPENAI_BASE_URL") or variables.get("OPENAI_API_BASE")
        # Compatible servers speak chat completions. OpenAI's newer models want /responses.
        options |= {"base_url": base_url or None, "use_responses_api": not base_url}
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


@lru_cache(maxsize=32)
def _chat_model(name: str, provider: str, environment: object, **options: Any) -> BaseChatModel:
    """Runs share a graph only if they share its models. Providers also read the `environment`."""
    model: BaseChatModel = init_chat_model(name, model_provider=provider, **options)
    return model
