"""Which workspace a command talks to, and with which key.

A key goes only to the endpoint that it was given for. So the endpoint is settled first, and a
key is then looked for among those that belong to it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dago_cli.config import values
from dago_cli.config.envfile import Warn
from dago_cli.config.file import Config, key_of, load_config
from dago_cli.config.profiles import (
    Profile,
    chosen_name,
    default_vendor,
    find_profile,
    find_vendor,
    is_for_another,
    layers_for,
)
from dago_cli.config.values import Sourced, same_endpoint
from dago_cli.config.variables import Layer, Variables
from dago_cli.core.errors import ConfigError
from dago_cli.core.hints import suggest
from dago_cli.core.secret import Secret
from dago_cli.core.target import LOCAL, Target
from dago_cli.core.vendors import DAGO, DEFAULT, VENDORS, Vendor, is_dago_key

if TYPE_CHECKING:
    from dago_cli.config.logins import Login


class Key(NamedTuple):
    """An API key and where it was found.

    `kind` is `environment`, `env_file`, `keyring` or `file`; `source` says it in words.
    """

    secret: Secret
    kind: str
    source: str


class KeyWithheldError(ConfigError):
    """There is a key, but it may have been meant for another endpoint."""

    code = "key_withheld"

    def __init__(self, key: Key, message: str, hint: str | None) -> None:
        super().__init__(message, hint=hint)
        self.key = key


class Resolver:
    """Finds the target that a name stands for. `given` are variables that outrank the shell's.

    A front end with settings of its own, as the Action has, overrides `vendor` and `profile`.
    """

    def __init__(self, given: Mapping[str, str] | None = None) -> None:
        self.given = given or {}

    def variables(self, folder: Path, *, warn: Warn) -> Variables:
        return Variables(folder, warn=warn, given=self.given)

    def profile(self, name: str | None, variables: Variables, config: Config) -> Profile:
        return find_profile(name, variables, config)

    def vendor(self, name: str | None, folder: Path) -> Vendor:
        """Whose rules hold in the workspace, for a command that needs no key and no network."""
        variables = self.variables(folder, warn=lambda message: None)
        name = chosen_name(name, variables)
        if name is None:
            return default_vendor(variables, load_config())
        return DEFAULT if name == LOCAL else find_vendor(name, load_config())

    def target(self, name: str | None, folder: Path, *, warn: Warn) -> Target:
        """The endpoint and key of a workspace.

        `name` is what -w or the environment gave. The .env is looked for from `folder`.
        """
        variables = self.variables(folder, warn=warn)
        if name is None:
            variables.refuse_ignored(["DAGO_WORKSPACE"], chosen_name(None, variables))
        name = chosen_name(name, variables)
        variables.refuse_ignored(["DAGO_DATA_DIR" if name == LOCAL else "DAGO_CONFIG"], None)
        if name == LOCAL:
            return Target(endpoint=LOCAL, name=LOCAL)
        config = load_config()
        config.refuse_unknown_keys(name)
        config.warn_of_unknown_keys(warn)
        profile = self.profile(name, variables, config)
        return profile.target(find_key(profile, variables).secret)


def find_key(profile: Profile, variables: Variables) -> Key:
    """The workspace's API key.

    A key in a variable comes first, and then no stored one is looked for.
    """
    if profile.name is None and profile.vendor is not DAGO:
        # Exported, it would have moved the default workspace to another service.
        variables.refuse_ignored(DAGO.endpoint_variables, profile.endpoint.value)
    key = key_in_variables(profile, variables) or _stored_key(profile, variables)
    if profile.ambient:
        try:
            variables.refuse_ignored(profile.vendor.endpoint_variables, profile.endpoint.value)
        except ConfigError as error:
            raise KeyWithheldError(key, error.message, error.hint) from None
    return key


def _stored_key(profile: Profile, variables: Variables) -> Key:
    from dago_cli.config import logins

    login = logins.find_login(profile.name, profile.endpoint.value)
    if login is None:
        raise _missing_key(profile, variables, logins.load_logins())
    return Key(logins.key_of_login(login), login.kind, login.place)


def key_in_variables(profile: Profile, variables: Variables) -> Key | None:
    if profile.ambient:
        return _ambient_key(profile, variables)
    if profile.api_key_env is None:
        return None
    for layer in variables.holders(profile.api_key_env):
        if found := layer.first(profile.api_key_env):
            key = _key(found, layer, variables)
            if reason := _belongs_elsewhere(profile, layer):
                raise _withheld(
                    key,
                    reason,
                    "Give the workspace a variable of its own:\n"
                    f"    dago config set {key_of(profile.name, 'api_key_env')} NAME",
                )
            return key
    return None


def _belongs_elsewhere(profile: Profile, layer: Layer) -> str | None:
    owner = next((v for v in VENDORS if profile.api_key_env in v.key_variables), None)
    if owner and owner is not profile.vendor:
        return f"is {owner.title}'s key, and {profile.name} is on {profile.vendor.title}"
    if owner and is_for_another(layer, profile.endpoint, owner):
        return f"is set beside another endpoint than that of the workspace {profile.name}"
    return None


def _ambient_key(profile: Profile, variables: Variables) -> Key | None:
    vendor = profile.vendor
    for layer in layers_for(profile.endpoint, vendor, variables):
        found = layer.first(*vendor.key_variables)
        if found is None:
            continue
        key = _key(found, layer, variables)
        if vendor is DEFAULT and is_dago_key(key.secret.value):
            raise KeyWithheldError(
                key,
                f"{key.source} holds a key of dago's own server. No key was sent.",
                f"Use {DAGO.endpoint_variables[0]} and {DAGO.key_variables[0]} in place of "
                f"{vendor.endpoint_variables[0]} and {vendor.key_variables[0]}, "
                "which LangChain programs read too.",
            )
        if not variables.own(*vendor.endpoint_variables):
            _require_intended(key, layer, profile.endpoint, vendor)
        return key
    return None


def _require_intended(key: Key, layer: Layer, endpoint: Sourced, vendor: Vendor) -> None:
    """With no endpoint in the user's variables, refuse to guess where a variable's key goes."""
    hint = (
        "Say where it goes, in your shell or in ~/.deepagents/.env:\n"
        f"    {vendor.endpoint_variables[0]}=URL"
    )
    if is_for_another(layer, endpoint, vendor):
        raise _withheld(key, f"is set beside another endpoint than {endpoint.value}", hint)
    if layer.stated_endpoint(vendor) or same_endpoint(endpoint.value, vendor.hosted):
        return
    from dago_cli.config.logins import find_login

    # A login brought this endpoint along with its own key, and says nothing of the variable's.
    if find_login(None, endpoint.value):
        other = "the hosted API" if vendor.hosted else "another server"
        raise _withheld(
            key,
            f"may be for {other} and not for {endpoint.value}, where you are logged in",
            f"{hint}\nOr unset the key, to use your login.",
        )


def _withheld(key: Key, reason: str, hint: str) -> KeyWithheldError:
    return KeyWithheldError(key, f"{key.source} {reason}, so dago does not send it.", hint)


def _key(found: Sourced, layer: Layer, variables: Variables) -> Key:
    kind = "environment" if layer is variables.shell else "env_file"
    return Key(values.check_key(found.value, found.source), kind, found.source)


def _missing_key(profile: Profile, variables: Variables, logins: Sequence[Login]) -> ConfigError:
    """The error for a workspace without a key: why there is none, and how to give it one."""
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
