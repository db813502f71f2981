"""The workspace that the inputs `provider`, `api-key`, `endpoint` and `workspace-id` name."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dago_cli.action.inputs import Inputs, WorkspaceInputs
from dago_cli.commands.app import App
from dago_cli.config import profiles, resolve, values
from dago_cli.config.file import Config, load_config
from dago_cli.config.profiles import Profile
from dago_cli.config.values import Sourced
from dago_cli.config.variables import Variables
from dago_cli.core.errors import ConfigError
from dago_cli.core.target import LOCAL
from dago_cli.core.vendors import DAGO, DEFAULT, READY_MADE, SERVICES, Vendor, is_dago_key
from dago_cli.project.load.discover import find_projects
from dago_cli.project.load.loader import load_home
from dago_cli.project.model import Environment, ProjectRef
from dago_cli.workspace.base import Workspace


class InputResolver(resolve.Resolver):
    """The inputs are the default workspace, and also any named one that the runner lacks."""

    def __init__(self, inputs: WorkspaceInputs) -> None:
        self._inputs, self._vendor = inputs, _vendor_of_inputs(inputs)
        super().__init__(_checked(inputs, self._vendor))

    def vendor(self, name: str | None, folder: Path) -> Vendor:
        chosen = profiles.chosen_name(name, self.variables(folder, warn=lambda message: None))
        return DEFAULT if chosen == LOCAL else self._vendor_of(chosen, load_config())

    def profile(self, name: str | None, variables: Variables, config: Config) -> Profile:
        inputs, vendor = self._inputs, self._vendor_of(name, config)
        own = super().profile(name, variables, config) if name in config.workspaces else None
        if own:
            is_stated = (inputs.provider or "").lower() == DAGO.name
            vendor = own.vendor if is_stated else own.vendor_for(inputs.api_key)
        # A pull request can edit dago.toml, and must not turn the key towards another service.
        if vendor is not self._vendor and (inputs.provider or self.given):
            raise ConfigError(
                f"The workspace {name} is on {vendor.title}, but the inputs are for "
                f"{self._vendor.title}. No key was sent.",
                hint=f"If they are for {vendor.title}, set the input "
                f"`{inputs.prefix}provider: {vendor.name}`.",
            )
        if own is None:
            return profiles.ambient_profile(name, vendor, variables, config)
        _require_agreement(own, inputs)
        given_id = self.given.get(vendor.workspace_id_variable)
        return own._replace(
            vendor=vendor,
            workspace_id=own.workspace_id or (Sourced(given_id, "the input") if given_id else None),
            api_key_env=vendor.key_variables[0] if inputs.api_key else own.api_key_env,
        )

    def _vendor_of(self, name: str | None, config: Config) -> Vendor:
        is_ready_made = name in READY_MADE and not self._inputs.provider
        if name and (name in config.workspaces or is_ready_made):
            return profiles.find_vendor(name, config)
        return self._vendor


@dataclass(frozen=True, kw_only=True)
class InputApp(App):
    """A command's context in the Action. The earlier environment gets the `after-` inputs."""

    inputs: Inputs

    def workspace(self, name: str | None, project: ProjectRef | None = None) -> Workspace:
        if not (project and project.environment) or project.env == self.inputs.env:
            return super().workspace(name, project)
        resolver = InputResolver(_earlier(self.inputs, project.environment))
        return App(self.out, resolver=resolver).workspace(name, project)


def check_workspaces(inputs: Inputs) -> dict[Path, Vendor | None]:
    """Check every project's workspace before any project is used.

    Gives each project's service, and None where it is the local workspace.
    """
    resolver = InputResolver(inputs.connection)
    # The command reads the same files, and warns of them itself.
    variables = resolver.variables(inputs.folder, warn=lambda message: None)
    chosen = {folder: profiles.chosen_name(name, variables) for folder, name in _names(inputs)}
    names = set(chosen.values())
    if names == {LOCAL} and resolver.given:
        raise ConfigError(
            "The workspace is `local`, on this runner, but the inputs are for a service.",
            hint="Correct `workspace` in dago.toml or DAGO_WORKSPACE, or remove the inputs "
            "`api-key`, `endpoint` and `workspace-id` from this step.",
        )
    for name in sorted(name for name in names if name and name != LOCAL):
        resolver.profile(name, variables, load_config())
    vendors = {name: resolver.vendor(name, inputs.folder) for name in names - {LOCAL}}
    return {folder: vendors.get(name) for folder, name in chosen.items()}


def workspace_identity(inputs: WorkspaceInputs) -> list[str | None]:
    """What tells this step's workspace from another step's, even if it cannot be reached.

    Without a workspace's id, its key may be all that differs. So only a digest of this is shown.
    """
    key = inputs.api_key.value if inputs.api_key else None
    parts = [os.environ.get("DAGO_WORKSPACE"), inputs.provider, inputs.endpoint]
    parts.append(inputs.workspace_id or key)
    for vendor in SERVICES.values():
        for names in (
            vendor.endpoint_variables,
            (vendor.workspace_id_variable, *vendor.key_variables),
        ):
            parts.append(next(filter(None, map(os.environ.get, names)), None))
    return parts


def _vendor_of_inputs(inputs: WorkspaceInputs) -> Vendor:
    if not (inputs.provider or inputs.api_key or inputs.endpoint):
        variables = Variables(Path.cwd(), warn=lambda message: None)
        return profiles.default_vendor(variables, load_config())
    vendor = SERVICES[
        values.check_provider(inputs.provider or DEFAULT.name, _label(inputs, "provider"))
    ]
    has_dagos_key = inputs.api_key is not None and is_dago_key(inputs.api_key.value)
    return DAGO if vendor is DEFAULT and has_dagos_key else vendor


def _earlier(inputs: Inputs, environment: Environment) -> WorkspaceInputs:
    """The `after-` inputs, filled in from the others. A key goes only where it was meant to."""
    own, after = inputs.connection, inputs.after
    if environment.workspace in load_config().workspaces:
        return after
    if after.api_key:
        moves = (after.provider or own.provider or DEFAULT.name) != (own.provider or DEFAULT.name)
        endpoint = after.endpoint or (None if moves else own.endpoint)
        return replace(after, provider=after.provider or own.provider, endpoint=endpoint)
    if after.provider or after.endpoint:
        raise ConfigError("The input `after-api-key` is empty.", code="missing_key")
    return replace(own, workspace_id=after.workspace_id or own.workspace_id)


def _checked(inputs: WorkspaceInputs, vendor: Vendor) -> dict[str, str]:
    """The inputs as variables. They are checked here, so that an error names the input."""
    given = {}
    if inputs.api_key:
        key = values.check_key(inputs.api_key.value, _label(inputs, "api-key"))
        given[vendor.key_variables[0]] = key.value
    if inputs.endpoint:
        url = values.check_url(inputs.endpoint, _label(inputs, "endpoint"))
        given[vendor.endpoint_variables[0]] = url
    if inputs.workspace_id:
        label = _label(inputs, "workspace-id")
        given[vendor.workspace_id_variable] = values.check_workspace_id(inputs.workspace_id, label)
    return given


def _names(inputs: Inputs) -> Iterator[tuple[Path, str | None]]:
    """Each project, and the workspace that dago.toml gives it. The command reports a bad file."""
    for folder in find_projects(inputs.folder) if inputs.every else [inputs.folder]:
        yield folder, load_home(folder, inputs.env).workspace


def _require_agreement(profile: Profile, inputs: WorkspaceInputs) -> None:
    configured_id = profile.workspace_id.value if profile.workspace_id else None
    if inputs.endpoint and not values.same_endpoint(inputs.endpoint, profile.endpoint.value):
        name = "endpoint"
    elif configured_id and (inputs.workspace_id or configured_id).lower() != configured_id.lower():
        name = "workspace-id"
    else:
        return
    raise ConfigError(
        f"{_label(inputs, name)} differs from what {profile.endpoint.source} on this runner sets "
        f"for the workspace {profile.name}. No key was sent.",
        hint="Make them agree, or remove one of them.",
    )


def _label(inputs: WorkspaceInputs, name: str) -> str:
    return f"The input `{inputs.prefix}{name}`"
