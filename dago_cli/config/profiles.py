"""Which service and endpoint a workspace's name stands for."""

from __future__ import annotations

from typing import NamedTuple

from dago_cli.config import values
from dago_cli.config.file import Check, Config, key_of
from dago_cli.config.values import Sourced, same_endpoint
from dago_cli.config.variables import Layer, Variables
from dago_cli.core.errors import ConfigError
from dago_cli.core.hints import suggest
from dago_cli.core.secret import Secret
from dago_cli.core.target import LOCAL, Target
from dago_cli.core.vendors import (
    DAGO,
    DEFAULT,
    READY_MADE,
    SERVICES,
    Vendor,
    is_dago_key,
    issuer_of,
)

BUILT_IN = "default"


class Profile(NamedTuple):
    """A remote workspace's config without its key. The default workspace has no name.

    An `ambient` one, the default or a ready-made one, is set up by its vendor's own variables.
    """

    name: str | None
    endpoint: Sourced
    workspace_id: Sourced | None
    api: Sourced
    api_key_env: str | None = None
    vendor: Vendor = DEFAULT
    ambient: bool = False

    def vendor_for(self, key: Secret | None) -> Vendor:
        """The workspace's vendor, now that its key is known."""
        if key and is_dago_key(key.value):
            return _for_dagos_key(self.vendor, self.endpoint.value)
        return self.vendor

    def target(self, key: Secret | None) -> Target:
        """Raises if the endpoint or the key is plainly another service's."""
        endpoint, vendor = self.endpoint.value, self.vendor_for(key)
        for other in SERVICES.values():
            if other is not vendor and other.hosts(endpoint):
                raise self._crossed(f"The endpoint {endpoint}", other)
        issuer = issuer_of(key.value) if key else None
        # A gateway or `dago serve` issues keys of its own, which may start as anyone's do.
        is_certain = vendor.hosts(endpoint) or issuer in SERVICES.values()
        if issuer and issuer is not vendor and is_certain:
            raise self._crossed("The key", issuer)
        return Target(
            endpoint=endpoint,
            name=self.name,
            api_key=key,
            workspace_id=self.workspace_id.value if self.workspace_id else None,
            api=values.check_api(self.api.value, self.api.source),
            provider=None if vendor is DEFAULT else vendor.name,
        )

    def _crossed(self, what: str, other: Vendor) -> ConfigError:
        if other is DAGO:
            login = suggest("auth login --provider dago --endpoint URL", workspace="NAME")
            hint = f"Set DAGO_ENDPOINT and DAGO_API_KEY, or log in to that server:\n    {login}"
        elif other.name in SERVICES:
            login = suggest("auth login --provider", other.name, workspace="NAME")
            hint = f"Correct it, or add a workspace on {other.title}:\n    {login}"
        else:
            hint = f"Give the workspace a key that {self.vendor.title} issued."
        return ConfigError(
            f"{what} is {other.title}'s, but this workspace is on {self.vendor.title}. "
            "No key was sent.",
            hint=hint,
            code="key_withheld",
        )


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


def find_vendor(name: str, config: Config) -> Vendor:
    """The vendor of a named workspace.

    The user's own workspace of a name wins over a ready-made one.
    """
    if name in config.workspaces:
        provider = config.get(key_of(name, "provider"))
        return SERVICES[provider.value] if provider else DEFAULT
    if name in READY_MADE:
        return READY_MADE[name]
    known = ", ".join(dict.fromkeys((*config.workspaces, *READY_MADE, LOCAL)))
    raise ConfigError(
        f"There is no workspace named {name} in {config.path}. You have: {known}.",
        hint=f"To add it:\n    {suggest('auth login --endpoint URL', workspace=name)}",
        code="unknown_workspace",
    )


def default_provider(variables: Variables, config: Config) -> Sourced:
    """The default workspace's provider: by dago's variables, then LangSmith's, then the config."""
    found = variables.own(*DAGO.endpoint_variables)
    # A key that a named workspace reads says nothing about the default one.
    taken = [config.entries.get(key_of(name, "api_key_env")) for name in config.workspaces]
    if found := found or variables.own(*(n for n in DAGO.key_variables if n not in taken)):
        return Sourced(DAGO.name, found.source)
    if found := variables.own(*DEFAULT.endpoint_variables):
        return Sourced(DEFAULT.name, found.source)
    return config.get("provider") or Sourced(DEFAULT.name, BUILT_IN)


def default_vendor(variables: Variables, config: Config) -> Vendor:
    return SERVICES[default_provider(variables, config).value]


def configured_vendor(config: Config) -> Vendor:
    """The vendor that the config's top-level values are about."""
    provider = config.get("provider")
    return SERVICES[provider.value] if provider else DEFAULT


def find_profile(name: str | None, variables: Variables, config: Config) -> Profile:
    vendor = find_vendor(name, config) if name else default_vendor(variables, config)
    if name in config.workspaces:
        return _own_profile(str(name), vendor, variables, config)
    return ambient_profile(name, vendor, variables, config)


def ambient_profile(
    name: str | None, vendor: Vendor, variables: Variables, config: Config
) -> Profile:
    return Profile(
        name,
        default_endpoint(variables, config, vendor),
        default_workspace_id(variables, config, vendor),
        default_api(variables, config, vendor),
        vendor=vendor,
        ambient=True,
    )


def stated_endpoint(variables: Variables, config: Config, vendor: Vendor) -> Sourced | None:
    """The endpoint that the vendor's variables or the config's top level give it."""
    found = _checked(variables.own(*vendor.endpoint_variables), values.check_url)
    return found or (config.get("endpoint") if vendor is configured_vendor(config) else None)


def default_endpoint(variables: Variables, config: Config, vendor: Vendor) -> Sourced:
    if found := stated_endpoint(variables, config, vendor):
        return found
    if vendor.hosted:
        return Sourced(vendor.hosted, BUILT_IN)
    variables.refuse_ignored(vendor.endpoint_variables, None)
    key = variables.own(*vendor.key_variables)
    raise ConfigError(
        f"{key.source} is set, but no endpoint is."
        if key
        else f"The provider is {vendor.name}, but no endpoint is set.",
        hint=f"Set {vendor.endpoint_variables[0]} to the address of your `dago serve`.",
        code="missing_endpoint",
    )


def default_workspace_id(variables: Variables, config: Config, vendor: Vendor) -> Sourced | None:
    endpoint = default_endpoint(variables, config, vendor)
    layers = layers_for(endpoint, vendor, variables)
    ids = (layer.first(vendor.workspace_id_variable) for layer in layers)
    found = _checked(next(filter(None, ids), None), values.check_workspace_id)
    return found or _configured("workspace_id", endpoint, vendor, config)


def default_api(variables: Variables, config: Config, vendor: Vendor) -> Sourced:
    if vendor is not DEFAULT:
        return Sourced("auto", BUILT_IN)
    endpoint = default_endpoint(variables, config, vendor)
    return chosen_api(variables, _configured("api", endpoint, vendor, config))


def chosen_api(variables: Variables, configured: Sourced | None) -> Sourced:
    found = _checked(variables.own("DAGO_API"), values.check_api)
    return found or configured or Sourced("auto", BUILT_IN)


def _configured(key: str, endpoint: Sourced, vendor: Vendor, config: Config) -> Sourced | None:
    """A top-level value, unless the file's values are about another endpoint."""
    if vendor.name in READY_MADE:
        return None
    if stated := config.get("endpoint"):
        return config.get(key) if same_endpoint(stated.value, endpoint.value) else None
    return config.get(key) if vendor is configured_vendor(config) else None


def _own_profile(name: str, vendor: Vendor, variables: Variables, config: Config) -> Profile:
    endpoint = config.get(key_of(name, "endpoint"))
    if endpoint is None and key_of(name, "provider") not in config.entries:
        raise ConfigError(
            f"The workspace {name} has no endpoint in {config.path}.",
            hint="Set it, or name the provider whose hosted API it is:\n"
            f"    dago config set {key_of(name, 'endpoint')} {DEFAULT.hosted}\n"
            f"    dago config set {key_of(name, 'provider')} {'|'.join(SERVICES)}",
        )
    if endpoint is None and not vendor.hosted:
        raise ConfigError(
            f"The workspace {name} has no endpoint in {config.path}.",
            hint="Set it to the address of your `dago serve`:\n"
            f"    dago config set {key_of(name, 'endpoint')} URL",
            code="missing_endpoint",
        )
    variable = config.get(key_of(name, "api_key_env"))
    if endpoint and variable and variable.value in DAGO.key_variables:
        vendor = _for_dagos_key(vendor, endpoint.value)
    return Profile(
        name,
        endpoint or Sourced(vendor.hosted, BUILT_IN),
        config.get(key_of(name, "workspace_id")),
        chosen_api(variables, config.get(key_of(name, "api"))),
        variable.value if variable else None,
        vendor,
    )


def _for_dagos_key(vendor: Vendor, endpoint: str) -> Vendor:
    """The vendor of a workspace that has a key of dago's own server.

    Such a workspace used to be stored as one on LangSmith, so its key is all that tells it apart.
    """
    return DAGO if vendor is DEFAULT and not vendor.hosts(endpoint) else vendor


def layers_for(endpoint: Sourced, vendor: Vendor, variables: Variables) -> tuple[Layer, ...]:
    """The places whose variables may supply the key for this endpoint.

    The user's file drops out when the shell overrides the endpoint that it was written for.
    """
    shell, project, user = variables.layers()
    return (shell, project) if is_for_another(user, endpoint, vendor) else (shell, project, user)


def is_for_another(layer: Layer, endpoint: Sourced, vendor: Vendor) -> bool:
    stated = layer.stated_endpoint(vendor)
    return stated is not None and not same_endpoint(stated, endpoint.value)


def _checked(found: Sourced | None, check: Check) -> Sourced | None:
    return found and Sourced(check(found.value, found.source), found.source)
