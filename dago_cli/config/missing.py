"""The error for a workspace without a key: why there is none, and the ways on."""

from __future__ import annotations

from collections.abc import Sequence

from dago_cli.config.file import key_of
from dago_cli.config.logins import Login
from dago_cli.config.variables import ENDPOINT_NAMES, KEY_NAMES, Variables
from dago_cli.core.errors import ConfigError
from dago_cli.core.hints import suggest


def missing_key(
    name: str | None,
    endpoint: str,
    api_key_env: str | None,
    variables: Variables,
    logins: Sequence[Login],
) -> ConfigError:
    subject = f"the workspace {name} ({endpoint})" if name else endpoint
    facts = [f"There is no API key for {subject}."]
    if elsewhere := [login.endpoint for login in logins if login.workspace == name]:
        facts.append(f"The stored key is for {' and '.join(elsewhere)} and is sent nowhere else.")
    login = f"    {suggest('auth login', workspace=name)}"
    if name is None:
        if found := variables.user.first(*KEY_NAMES):
            facts.append(f"{found.source} goes only to the endpoint set beside it.")
        ways = ["Set LANGSMITH_API_KEY, or store a key:", login]
        if elsewhere and not variables.own(*ENDPOINT_NAMES):
            ways += ["Or use the stored key:", f"    dago config set endpoint {elsewhere[-1]}"]
        if named := sorted({login.workspace for login in logins if login.workspace}):
            ways.append(
                f"Or choose a workspace that you are logged in to: -w {', -w '.join(named)}"
            )
    elif api_key_env:
        ways = [f"Set {api_key_env}, or store a key:", login]
    else:
        if found := variables.shell.first(*KEY_NAMES):
            facts.append(f"A named workspace does not use {found.source}.")
        ways = [
            "Store a key, or name the variable that holds it:",
            login,
            f"    dago config set {key_of(name, 'api_key_env')} VARIABLE",
        ]
    ways.append("To work on this machine with no account, pass `-w local`.")
    return ConfigError(" ".join(facts), hint="\n".join(ways), code="missing_key")
