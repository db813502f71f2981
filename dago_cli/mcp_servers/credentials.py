"""Recognising LangSmith and GitHub credentials, which a file in git must not send elsewhere."""

from __future__ import annotations

import re
from collections.abc import Collection

from dago_cli.config.variables import Variables
from dago_cli.core.target import Target

_OWNER = re.compile(r"LANGSMITH|LANGCHAIN|LANGGRAPH|GITHUB|(^|_)GH_|^ACTIONS_", re.IGNORECASE)
_KIND = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|(^|_)PAT($|_)", re.IGNORECASE)
_FORMAT = re.compile(r"lsv2_(pt|sk)_\w{8}|ls__[0-9a-f]{32}|gh[pousr]_\w{20}|github_pat_\w{20}")


def is_credential_name(name: str) -> bool:
    return bool(_OWNER.search(name) and _KIND.search(name))


def holds_credential(text: str, known: Collection[str]) -> bool:
    # A very short value would be found inside unrelated text.
    return bool(_FORMAT.search(text)) or any(
        value in text if len(value) >= 8 else value == text for value in known
    )


def known_credentials(target: Target, variables: Variables) -> frozenset[str]:
    """The workspace's key, and the values of all variables that are named like a credential."""
    layers = variables.layers()
    values = {
        v.strip() for layer in layers for n, v in layer.values.items() if is_credential_name(n)
    }
    if target.api_key:
        values.add(target.api_key.value)
    return frozenset(values - {""})
