"""Parsing --header and --header-env. No error quotes what was typed, since it may be a secret."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence

from dago_cli.core.errors import ConfigError, UsageError
from dago_cli.core.mcp import Headers, header_value
from dago_cli.core.mcp_rules import header_name_fault, header_value_fault
from dago_cli.core.secret import Secret

QUOTE_HINT = "Quote a header that holds a space: --header 'Authorization: Bearer TOKEN'"

ReadVariables = Callable[[Collection[str]], Mapping[str, str]]


def parse_headers(typed: Sequence[str], from_env: Sequence[str], read: ReadVariables) -> Headers:
    """The headers of every --header and --header-env."""
    pairs = [_split("--header", "KEY=VALUE or 'Key: value'", text) for text in typed]
    sources = [_split("--header-env", "KEY=VARIABLE", text) for text in from_env]
    values = read([variable for _, variable in sources])
    for key, variable in sources:
        if not (value := values.get(variable, "").strip()):
            raise _unset(key, variable)
        pairs.append((key, value))
    headers: dict[str, Secret] = {}
    for key, value in pairs:
        if key.lower() in map(str.lower, headers):
            raise UsageError(f"The header {key} is given twice.")
        if fault := header_value_fault(value):
            raise UsageError(f"The value of the header {key} {fault}.")
        headers[key] = header_value(key, value)
    return headers


def _split(option: str, form: str, text: str) -> tuple[str, str]:
    key, *rest = (part.strip() for part in re.split("[=:]", text, maxsplit=1))
    # A bare base64 token ends in `=`, and would pass for a name with an empty value.
    if not (rest and rest[0].strip("=")) or header_name_fault(key):
        raise UsageError(f"Each {option} must be {form}, with neither part empty.", hint=QUOTE_HINT)
    return key, rest[0]


def _unset(key: str, variable: str) -> ConfigError:
    # With `KEY=$VAR` the shell has put the secret where the variable's name belongs.
    is_name = re.fullmatch(r"[A-Z]+|[A-Z0-9]+(_[A-Z0-9]+)+", variable) is not None
    shown = f" {variable}" if is_name and variable not in os.environ.values() else ""
    return ConfigError(
        f"The variable{shown} for the header {key} is not set, or is empty.",
        hint=f"Give its name without a dollar sign, as in --header-env {key}=TOOLS_KEY, "
        "and set it in the shell or in .env.",
        code="unset_variable",
    )
