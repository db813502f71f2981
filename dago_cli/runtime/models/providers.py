"""What a model needs in order to run, judged before any run."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec

from dago_cli.core.errors import WorkspaceError, cannot_run
from dago_cli.core.vendors import MODEL_VENDORS

# Each provider that LangChain knows, with the package that it needs.
PACKAGES = {
    **{name: f"langchain_{name}" for name in MODEL_VENDORS},
    **{name: f"langchain_{name}" for name in ("azure_ai", "google_vertexai", "huggingface")},
    **{name: f"langchain_{name}" for name in ("ibm", "litellm", "meta", "ollama")},
    **dict.fromkeys(("anthropic_bedrock", "bedrock", "bedrock_converse"), "langchain_aws"),
    **dict.fromkeys(("bedrock_mantle_anthropic", "bedrock_mantle_openai"), "langchain_aws"),
    **dict.fromkeys(("azure_openai", "langsmith"), "langchain_openai"),
    "google_anthropic_vertex": "langchain_google_vertexai",
    "nvidia": "langchain_nvidia_ai_endpoints",
}


def split_model(model_id: str) -> tuple[str, str]:
    """The provider, as LangChain spells it, and the model's name."""
    provider, _, name = model_id.partition(":")
    if not (provider and name):
        raise cannot_run(
            f"The model `{model_id}` does not name its provider.",
            hint="Write it as provider:model, such as openai:gpt-5.5.",
        )
    return provider.replace("-", "_").lower(), name


def require_known_provider(model_id: str) -> None:
    if split_model(model_id)[0] not in PACKAGES:
        raise misspelt_provider(model_id) or cannot_run(
            f"The model `{model_id}` names an unknown provider.",
            hint=f"Use one of: {', '.join(sorted(PACKAGES))}.",
        )


def misspelt_provider(model_id: str) -> WorkspaceError | None:
    """The error, if the provider is unknown and a letter or two away from a known one."""
    provider, colon, _ = model_id.replace("-", "_").lower().partition(":")
    if not colon or provider in PACKAGES:
        return None
    from difflib import get_close_matches

    alike = [known for known in PACKAGES if abs(len(known) - len(provider)) <= 1]
    if not (guesses := get_close_matches(provider, alike, n=1, cutoff=0.8)):
        return None
    message = f"The model `{model_id}` names an unknown provider."
    return cannot_run(message, hint=f"Did you mean `{guesses[0]}`?")


def missing_for(model_id: str, variables: Mapping[str, str]) -> WorkspaceError | None:
    """The package, or else the key, that this machine lacks to call the model."""
    provider = split_model(model_id)[0]
    if (package := PACKAGES.get(provider)) and not find_spec(package):
        return cannot_run(
            f"The model {model_id} needs the package {package.replace('_', '-')}, which is not"
            " installed.",
            hint="Install it where dago is installed.",
            code="missing_provider",
        )
    vendor = MODEL_VENDORS.get(provider)
    if vendor and not any(map(variables.get, vendor.key_variables)):
        return cannot_run(
            f"The model {model_id} needs {vendor.key_variables[0]}, which is not set.",
            hint="Export it, or put it in the project's .env. A server without keys takes any"
            " value.",
            code="missing_key",
        )
    return None
