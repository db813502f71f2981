"""The `model_settings` and `limits` that cannot hold for a model, found before a deploy."""

from __future__ import annotations

from dago_cli.core.agent import AgentSpec, Observed, model_settings_by_file
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.limits import Limits
from dago_cli.core.model_settings import ModelSettings
from dago_cli.core.prices import without_price
from dago_cli.core.vendors import MODEL_VENDORS
from dago_cli.runtime.blueprint import make_blueprint
from dago_cli.runtime.models.providers import split_model


def refused_settings(spec: AgentSpec, live: Observed | None = None) -> tuple[str, ...]:
    """Why `model_settings` or `limits` would not hold, as far as this machine can tell.

    Only a model's package knows. It is slow to load, so what is `live` already is not asked about.
    """
    before = _models_with_settings(AgentSpec(live.settings, live.files)) if live else []
    found = (_refusal(*pair) for pair in _models_with_settings(spec) if pair not in before)
    return (*dict.fromkeys(filter(None, found)), *unpriced_models(spec))


def unpriced_models(spec: AgentSpec) -> list[str]:
    """A sentence for each model whose use a limit on cost would not count."""
    limits = Limits.read(spec.settings)
    if not limits.on_cost:
        return []
    try:
        models = make_blueprint(spec).models
    except WorkspaceError:  # it cannot run here at all, which its health reports
        return []
    name = "daily_cost" if limits.max_cost is None else "max_cost"
    return [
        f"`limits.{name}` needs the price of {model}, and none is known. "
        "Remove the limit, or choose another model."
        for model in without_price(models)
    ]


def _refusal(model: str, settings: ModelSettings) -> str | None:
    keys = {name: "unused" for vendor in MODEL_VENDORS.values() for name in vendor.key_variables}
    try:
        if split_model(model)[0] not in MODEL_VENDORS:
            return None
        from dago_cli.runtime.models.chat import make_model

        make_model(model, keys)
    except (ImportError, WorkspaceError):  # the fault is not in the settings
        return None
    try:
        make_model(model, keys, settings)
    except WorkspaceError as error:
        return error.message
    return None


def _models_with_settings(spec: AgentSpec) -> list[tuple[str, ModelSettings]]:
    """Empty for an agent that cannot run here at all, which its health reports."""
    if not any(settings.as_json() for settings in model_settings_by_file(spec).values()):
        return []
    try:
        roles = make_blueprint(spec).roles
    except WorkspaceError:
        return []
    return [(role.model, role.model_settings) for role in roles if role.model_settings.as_json()]
