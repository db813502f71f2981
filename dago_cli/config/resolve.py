"""Which workspace a command talks to, and with which key.

A key goes only to the endpoint that it was given for. So the endpoint is settled first, and a
key is then looked for among those that belong to it.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from dago_cli.config import values
from dago_cli.config.envfile import Warn
from dago_cli.config.file import Check, Config, key_of, load_config
from dago_cli.config.values import Sourced, same_endpoint
from dago_cli.config.variables import (
    ENDPOINT_NAMES,
    KEY_NAMES,
    WORKSPACE_ID_NAME,
    Layer,
    Variables,
)
from dago_cli.core.errors import ConfigError
from dago_cli.core.hints import suggest
from dago_cli.core.secret import Secret
from dago_cli.core.target import HOSTED_ENDPOINT, LOCAL, Target

BUILT_IN = "default"


class Profile(NamedTuple):
    """A remote workspace's config without its key. The default workspace has no name."""

    name: str | None
    endpoint: Sourced
    workspace_id: Sourced | None
    api: Sourced
    api_key_env: str | None = None

    def target(self, key: Secret | None) -> Target:
        return Target(
            endpoint=self.endpoint.value,
            name=self.name,
            api_key=key,
            workspace_id=self.workspace_id.value if self.workspace_id else None,
            api=values.check_api(self.api.value, self.api.source),
        )


class Key(NamedTuple):
    """`kind` is `environment`, `env_file`, `keyring` or `file`; `source` says it in words."""

    secret: Secret
    kind: str
    source: str


class KeyWithheldError(ConfigError):
    """A variable holds a key, which may have been given for another endpoint."""

    code = "key_withheld"

    def __init__(self, key: Key, reason: str, hint: str) -> None:
        super().__init__(f"{key.source} {reason}, so dago does not send it.", hint=hint)
        self.key = key


class Resolver:
    """Finds the target that a name stands for. `given` are variables that outrank the shell's.

    A front end with settings of its own, as the Action has, overrides `profile` and `key`.
    """

    def __init__(self, given: Mapping[str, str] | None = None) -> None:
        self.given = given or {}

    def variables(self, folder: Path, *, warn: Warn) -> Variables:
        return Variables(folder, warn=warn, given=self.given)

    def profile(self, name: str | None, variables: Variables, config: Config) -> Profile:
        return find_profile(name, variables, config)

    def key(self, profile: Profile, variables: Variables) -> Key:
        return find_key(profile, variables)

    def target(self, name: str | None, folder: Path, *, warn: Warn) -> Target:
        """`name` is what -w or the environment gave. The .env is looked for from `folder`."""
        variables = self.variables(folder, warn=warn)
        name = chosen_name(name, variables)
        if name == LOCAL:
            return Target(endpoint=LOCAL, name=LOCAL)
        config = load_config()
        config.warn_of_unknown_keys(warn)
        profile = self.profile(name, variables, config)
        return profile.target(self.key(profile, variables).secret)


resolve_target = Resolver().target


def chosen_name(name: str | None, variables: Variables) -> str | None:
    if name is None:
        found = default_name(variables)
        return found.value if found else None
    # An empty -w, as from an unset shell variable, is an error and not the default workspace.
    return _check_name(name, "The workspace's name")


def default_name(variables: Variables) -> Sourced | None:
    return _checked(variables.own("DAGO_WORKSPACE"), _check_name)


def _check_name(text: str, label: str) -> str:
    return text if text == LOCAL else values.check_workspace_name(text, label)


def find_profile(name: str | None, variables: Variables, config: Config) -> Profile:
    if name:
        return _named_profile(name, variables, config)
    return Profile(
        None,
        default_endpoint(variables, config),
        default_workspace_id(variables, config),
        default_api(variables, config),
    )


def default_endpoint(variables: Variables, config: Config) -> Sourced:
    return (
        _checked(variables.own(*ENDPOINT_NAMES), values.check_url)
        or config.get("endpoint")
        or Sourced(HOSTED_ENDPOINT, BUILT_IN)
    )


def default_workspace_id(variables: Variables, config: Config) -> Sourced | None:
    endpoint = default_endpoint(variables, config)
    ids = (layer.first(WORKSPACE_ID_NAME) for layer in _layers_for(endpoint, variables))
    found = _checked(next(filter(None, ids), None), values.check_workspace_id)
    return found or _configured("workspace_id", endpoint, config)


def default_api(variables: Variables, config: Config) -> Sourced:
    return chosen_api(variables, _configured("api", default_endpoint(variables, config), config))


def chosen_api(variables: Variables, configured: Sourced | None) -> Sourced:
    found = _checked(variables.own("DAGO_API"), values.check_api)
    return found or configured or Sourced("auto", BUILT_IN)


def _configured(key: str, endpoint: Sourced, config: Config) -> Sourced | None:
    """A top-level value, unless the file's values are about another endpoint."""
    stated = config.get("endpoint")
    return None if stated and not same_endpoint(stated.value, endpoint.value) else config.get(key)


def _named_profile(name: str, variables: Variables, config: Config) -> Profile:
    if name not in config.workspaces:
        known = ", ".join(dict.fromkeys((*config.workspaces, LOCAL)))
        raise ConfigError(
            f"There is no workspace named {name} in {config.path}. You have: {known}.",
            hint=f"To add it:\n    {suggest('auth login --endpoint URL', workspace=name)}",
            code="unknown_workspace",
        )
    endpoint = config.get(key_of(name, "endpoint"))
    if endpoint is None:
        raise ConfigError(
            f"The workspace {name} has no endpoint in {config.path}.",
            hint="Set it. For the hosted API:\n"
            f"    dago config set {key_of(name, 'endpoint')} {HOSTED_ENDPOINT}",
        )
    variable = config.get(key_of(name, "api_key_env"))
    return Profile(
        name,
        endpoint,
        config.get(key_of(name, "workspace_id")),
        chosen_api(variables, config.get(key_of(name, "api"))),
        variable.value if variable else None,
    )


def find_key(profile: Profile, variables: Variables) -> Key:
    """A key in a variable comes first, and then no stored one is looked for."""
    key = key_in_variables(profile, variables)
    if key is not None:
        return key
    from dago_cli.config import logins

    login = logins.find_login(profile.name, profile.endpoint.value)
    if login is None:
        from dago_cli.config.missing import missing_key

        name, endpoint = profile.name, profile.endpoint.value
        raise missing_key(name, endpoint, profile.api_key_env, variables, logins.load_logins())
    return Key(logins.key_of_login(login), login.kind, login.place)


def key_in_variables(profile: Profile, variables: Variables) -> Key | None:
    if profile.name is None:
        return _default_key(profile.endpoint, variables)
    if profile.api_key_env is None:
        return None
    for layer in variables.holders(profile.api_key_env):
        if found := layer.first(profile.api_key_env):
            key = _key(found, layer, variables)
            if profile.api_key_env in KEY_NAMES and _is_for_another(layer, profile.endpoint):
                raise KeyWithheldError(
                    key,
                    f"is set beside another endpoint than that of the workspace {profile.name}",
                    "Give the workspace a variable of its own:\n"
                    f"    dago config set {key_of(profile.name, 'api_key_env')} NAME",
                )
            return key
    return None


def _default_key(endpoint: Sourced, variables: Variables) -> Key | None:
    for layer in _layers_for(endpoint, variables):
        found = layer.first(*KEY_NAMES)
        if found is None:
            continue
        key = _key(found, layer, variables)
        if not variables.own(*ENDPOINT_NAMES):
            _require_intended(key, layer, endpoint)
        return key
    return None


def _require_intended(key: Key, layer: Layer, endpoint: Sourced) -> None:
    """With no endpoint in the user's variables, refuse to guess where a variable's key goes."""
    hint = "Say where it goes, in your shell or in ~/.deepagents/.env:\n    LANGSMITH_ENDPOINT=URL"
    if _is_for_another(layer, endpoint):
        raise KeyWithheldError(key, f"is set beside another endpoint than {endpoint.value}", hint)
    if layer.stated_endpoint or same_endpoint(endpoint.value, HOSTED_ENDPOINT):
        return
    from dago_cli.config.logins import find_login

    # A login brought this endpoint along with its own key, and says nothing of the variable's.
    if find_login(None, endpoint.value):
        raise KeyWithheldError(
            key,
            f"may be for the hosted API and not for {endpoint.value}, where you are logged in",
            f"{hint}\nOr unset the key, to use your login.",
        )


def _layers_for(endpoint: Sourced, variables: Variables) -> tuple[Layer, ...]:
    """The user's file drops out when the shell overrides the endpoint that it was written for."""
    shell, project, user = variables.layers()
    return (shell, project) if _is_for_another(user, endpoint) else (shell, project, user)


def _is_for_another(layer: Layer, endpoint: Sourced) -> bool:
    stated = layer.stated_endpoint
    return stated is not None and not same_endpoint(stated, endpoint.value)


def _key(found: Sourced, layer: Layer, variables: Variables) -> Key:
    kind = "environment" if layer is variables.shell else "env_file"
    return Key(values.check_key(found.value, found.source), kind, found.source)


def _checked(found: Sourced | None, check: Check) -> Sourced | None:
    return found and Sourced(check(found.value, found.source), found.source)
