"""Chat models, given their keys directly so that no .env enters the process's environment."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage

from dago_cli.core.errors import cannot_run
from dago_cli.core.model_settings import ModelSettings
from dago_cli.core.vendors import MODEL_VENDORS
from dago_cli.runtime.blueprint import Blueprint, Role
from dago_cli.runtime.models.providers import missing_for, misspelt_provider, split_model

# The `max_retries` that means one try. A run retries by itself, and shows its waiting.
_ONE_TRY = {"anthropic": 0, "google_genai": 1, "openai": 0}

# LangChain gives a Claude model that it does not know 4,096, which thinking alone can use up.
_UNKNOWN_CLAUDE_MAX_TOKENS = 32_000
_SENT = ("temperature", "max_tokens", "reasoning_effort")  # the settings that go into a request
_NO_SETTINGS = ModelSettings()
_UNKNOWN_FIELD = re.compile("(?i)unknown|unrecogni|unexpected|support|extra|additional|allowed")


class Model(NamedTuple):
    id: str
    chat: BaseChatModel


Models = Mapping[str, tuple[Model, ...]]  # by role: its model, and then any fallback


def make_models(blueprint: Blueprint, variables: Mapping[str, str]) -> Models:
    """The first call is slow, since it imports the providers."""
    return {role.name: models_of(role, variables) for role in blueprint.roles}


def models_of(role: Role, variables: Mapping[str, str]) -> tuple[Model, ...]:
    """The role's model, and then any fallback."""
    settings = role.model_settings
    main = Model(role.model, make_model(role.model, variables, settings, one_try=True))
    if not (spare := settings.fallback):
        return (main,)
    plain = make_model(spare, variables, one_try=True)
    known = plain.profile or {}
    temperature = settings.temperature if known.get("temperature") else None
    if temperature is not None and _has_fixed_temperature(plain):
        temperature = None
    # A fallback is seldom tried before it is needed, so it gets only what it is sure to take.
    most = settings.max_tokens
    shared = ModelSettings(
        temperature=temperature,
        max_tokens=most and min(most, known.get("max_output_tokens", most)),
        timeout_seconds=settings.timeout_seconds,
    )
    return main, Model(spare, make_model(spare, variables, shared, one_try=True))


def make_model(
    model_id: str,
    variables: Mapping[str, str],
    settings: ModelSettings = _NO_SETTINGS,
    *,
    one_try: bool = False,
) -> BaseChatModel:
    provider, name = split_model(model_id)
    if error := misspelt_provider(model_id) or missing_for(model_id, variables):
        raise error
    vendor = MODEL_VENDORS.get(provider)
    names = vendor.key_variables if vendor else (f"{provider.upper()}_API_KEY",)
    key = _first(variables, names)
    base_url = _first(variables, vendor.endpoint_variables if vendor else ())
    options: dict[str, Any] = {"api_key": key} if key else {}
    if base_url:
        options["base_url"] = base_url
    if one_try and provider in _ONE_TRY:
        options["max_retries"] = _ONE_TRY[provider]
    if provider == "openai":
        # Compatible servers speak chat completions. OpenAI's newer models want /responses.
        options["use_responses_api"] = not base_url
        options["stream_usage"] = True  # LangChain asks only OpenAI's own server for the count
        options["store"] = False  # at any address, since a gateway may pass the request on
    try:
        return _chat_model(name, provider, frozenset(os.environ.items()), settings, **options)
    except ImportError as cause:
        message = f"The model {model_id} needs a package that is not installed. {cause}"
        hint = "Install it where dago is installed."
        raise cannot_run(message, hint=hint, code="missing_provider") from cause
    except Exception as cause:
        reason = " ".join(str(cause).split())
        raise cannot_run(f"The model {model_id} cannot be used: {reason}") from cause


def drop_store_if_refused(chat: BaseChatModel, error: Exception) -> bool:
    """Whether a compatible server refused the field `store`, which is then no longer sent."""
    is_compatible = getattr(chat, "use_responses_api", None) is False
    is_refusal = getattr(error, "status_code", None) in (400, 422)
    names_it = re.search(r"\bstore\b", str(error)) and _UNKNOWN_FIELD.search(str(error))
    if not (is_compatible and is_refusal and names_it):
        return False
    chat.store = None  # type: ignore[attr-defined]
    return True


def _first(variables: Mapping[str, str], names: Sequence[str]) -> str | None:
    return next(filter(None, map(variables.get, names)), None)


@lru_cache(maxsize=32)
def _chat_model(
    name: str, provider: str, environment: object, settings: ModelSettings, **options: Any
) -> BaseChatModel:
    """Runs share a graph only if they share its models. Providers also read the `environment`."""
    plain: BaseChatModel = init_chat_model(name, model_provider=provider, **options)
    more = _defaults(plain, provider, settings) | _chosen(plain, provider, settings)
    return init_chat_model(name, model_provider=provider, **options, **more) if more else plain


def _defaults(plain: BaseChatModel, provider: str, settings: ModelSettings) -> dict[str, Any]:
    """The options in which dago departs from LangChain's defaults."""
    known = plain.profile or {}
    if provider == "anthropic":
        most = known.get("max_output_tokens", _UNKNOWN_CLAUDE_MAX_TOKENS)
        # The harness keeps this much of the window free for the reply.
        window = settings.context_window
        return {"max_tokens": min(most, window // 4) if window else most}
    reasons = known.get("reasoning_output") or settings.reasoning_effort
    if reasons and getattr(plain, "use_responses_api", False):
        # OpenAI stores nothing, so the thread has to carry the reasoning from step to step.
        return {"include": ["reasoning.encrypted_content"]}
    return {}


def _chosen(plain: BaseChatModel, provider: str, settings: ModelSettings) -> dict[str, Any]:
    """The settings as options of this model. Raises ValueError for one that it would ignore."""
    known, given = plain.profile or {}, settings.as_json()
    fields = type(plain).model_fields
    taken = {*fields, *(field.alias for field in fields.values())}
    if settings.temperature not in (None, 1) and _has_fixed_temperature(plain):
        taken.discard("temperature")
    options = {key: value for key, value in given.items() if key in _SENT}
    if refused := sorted(options.keys() - taken):
        raise ValueError(f"it takes no `{refused[0]}`. Remove that from `model_settings`.")
    efforts = known.get("reasoning_effort_levels")
    if efforts and (effort := settings.reasoning_effort) not in (None, *efforts):
        raise ValueError(
            f"it has no `reasoning_effort` {effort}. Use one of: {', '.join(efforts)}."
        )
    if provider == "openai" and "temperature" in options:
        # LangChain drops it for some models by their name, without a word.
        options["extra_body"] = {"temperature": options.pop("temperature")}
    if settings.context_window:
        options["profile"] = {**known, "max_input_tokens": settings.context_window}
    if settings.timeout_seconds and "stream_chunk_timeout" in taken:
        options |= dict.fromkeys(("timeout", "stream_chunk_timeout"), settings.timeout_seconds)
    return options


def _has_fixed_temperature(model: BaseChatModel) -> bool:
    if (model.profile or {}).get("temperature") is False:
        return True
    if not type(model).__module__.startswith("langchain_google_genai"):
        return False
    # Google's package drops it for more models than their profiles say, so ask what it would send.
    probe: Any = model.model_copy(update={"temperature": 0.5})
    with warnings.catch_warnings(action="ignore"):
        return probe._prepare_request([HumanMessage("Hello.")])["config"].temperature is None
