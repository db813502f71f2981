"""The error for a workspace without a key: why there is none, and the ways on."""

from __future__ import annotations

from collections.abc import Sequence

from dago_cli.config.file import key_of
from dago_cli.config.logins import Login
from dago_cli.config.profiles import Profile
from dago_cli.config.variables import Variables
from dago_cli.core.errors import ConfigError
from dago_cli.core.hints import suggest


def missing_key(profile: Profile, variables: Variables, logins: Sequence[Login]) -> ConfigError:
    name, endpoint, vendor = profile.name, profile.endpoint.value, profile.vendor
    subject = f"the workspace {name} ({endpoint})" if name else endpoint
    facts = [f"There is no API key for {subject}."]
    if elsewhere := [login.endpoint for login in logins if login.workspace == name]:
        facts.append(f"The stored key is for {' and '.join(elsewhere)} and is sent nowhere else.")
    login = f"    {suggest('auth login', workspace=name)}"
    if profile.ambient:
        if found := variables.user.first(*vendor.key_variables):
            facts.append(f"{found.source} goes only to the endpoint set beside it.")
        ways = [f"Set {vendor.key_variables[0]}, or store a key:", login]
        if elsewhere and not name and not variables.own(*vendor.endpoint_variables):
            ways += ["Or use the stored key:", f"    dago config set endpoint {elsewhere[-1]}"]
        if named := sorted({login.workspace for login in logins if login.workspace} - {name}):
            ways.append(
                f"Or choose a workspace that you are logged in to: -w {', -w '.join(named)}"
            )
    elif profile.api_key_env:
        ways = [f"Set {profile.api_key_env}, or store a key:", login]
    else:
        if found := variables.shell.first(*vendor.key_variables):
            facts.append(f"A named workspace does not use {found.source}.")
        ways = [
            "Store a key, or name the variable that holds it:",
            login,
            f"    dago config set {key_of(name, 'api_key_env')} VARIABLE",
        ]
    ways.append("To work on this machine with no account, pass `-w local`.")
    return ConfigError(" ".join(facts), hint="\n".join(ways), code="missing_key")
