"""What `auth login` will log in to, what that changes in the config, and what outranks it."""

from __future__ import annotations

from dataclasses import replace

from dago_cli.config import profiles, resolve
from dago_cli.config.file import Config, key_of, load_config
from dago_cli.config.profiles import Profile
from dago_cli.config.values import Sourced, check_url, check_workspace_id, same_endpoint
from dago_cli.config.variables import Variables
from dago_cli.core.errors import ConfigError, UsageError
from dago_cli.core.hints import suggest
from dago_cli.core.vendors import DEFAULT, READY_MADE, SERVICES, Vendor


def plan_login(
    name: str | None,
    endpoint: str | None,
    workspace_id: str | None,
    provider: str | None,
    variables: Variables,
    config: Config,
) -> tuple[Profile, dict[str, str | None]]:
    """The workspace that these flags log in to, and the changes that the config needs."""
    name = name or (provider if provider in READY_MADE else None)
    held = _held_vendor(name, variables, config)
    vendor = SERVICES[provider] if provider else held
    is_ready_made = name == vendor.name and name in READY_MADE and name not in config.workspaces
    endpoint_key, id_key = key_of(name, "endpoint"), key_of(name, "workspace_id")
    if endpoint is not None:
        where = Sourced(check_url(endpoint.strip(), "--endpoint"), "--endpoint")
    else:
        where = _known_endpoint(name, vendor, vendor is held, variables, config)

    if is_ready_made and endpoint is None and workspace_id is None:
        return profiles.find_profile(name, variables, config), {}

    changes: dict[str, str | None] = {}
    if name or endpoint is not None or workspace_id is not None or vendor is not held:
        stored = held if name else profiles.configured_vendor(config)
        if not (vendor is stored is DEFAULT):
            changes[key_of(name, "provider")] = vendor.name
        changes[endpoint_key] = where.value
        before = config.entries.get(endpoint_key)
        if isinstance(before, str):
            moves = not same_endpoint(before, where.value)
        else:
            moves = vendor is not stored
        if moves:
            # These were about the old endpoint, and the variable holds that one's key.
            stale = (key_of(name, key) for key in ("workspace_id", "api", "api_key_env"))
            changes |= {key: None for key in stale if key in config.entries}
    if workspace_id is not None:
        changes[id_key] = check_workspace_id(workspace_id.strip(), "--workspace-id")

    after = replace(
        config,
        entries={**config.entries, **changes},
        workspaces=(*config.workspaces, *([name] if name else [])),
    )
    if name:
        profile = profiles.find_profile(name, variables, after)
    else:
        profile = profiles.ambient_profile(None, vendor, variables, after)
    if not same_endpoint(profile.endpoint.value, where.value):
        # The shell points the default workspace elsewhere, so its values are not this login's.
        api = profiles.chosen_api(variables, after.get("api"))
        profile = Profile(name, where, after.get(id_key), api, vendor=vendor, ambient=True)
    if workspace_id is not None:
        profile = profile._replace(workspace_id=after.get(id_key))
    return profile, {k: v for k, v in changes.items() if config.entries.get(k) != v}


def overridden(profile: Profile, variables: Variables) -> str | None:
    """Why commands will not use the login that was just stored, if they will not."""
    try:
        now = profiles.find_profile(profile.name, variables, load_config())
        if not same_endpoint(now.endpoint.value, profile.endpoint.value):
            return f"{now.endpoint.source} names another endpoint."
        key = resolve.key_in_variables(now, variables)
    except ConfigError as error:
        return error.message
    return f"{key.source} comes first." if key else None


def variable_in_use(variables: Variables) -> str | None:
    """A note that a key in a variable is still in use, and for which endpoint, if one is."""
    try:
        profile = profiles.find_profile(None, variables, load_config())
        key = resolve.key_in_variables(profile, variables)
    except ConfigError:
        return None
    where = profile.endpoint.value
    return f"{key.source} is still set, and is used for {where}." if key else None


def _held_vendor(name: str | None, variables: Variables, config: Config) -> Vendor:
    """The vendor that the workspace has before this login."""
    if name is None:
        return profiles.default_vendor(variables, config)
    is_known = name in (*config.workspaces, *READY_MADE)
    return profiles.find_vendor(name, config) if is_known else DEFAULT


def _known_endpoint(
    name: str | None, vendor: Vendor, stays: bool, variables: Variables, config: Config
) -> Sourced:
    """`stays` means that the workspace keeps its vendor."""
    if name and stays and (own := config.get(key_of(name, "endpoint"))):
        return own
    if not (vendor.hosted or profiles.stated_endpoint(variables, config, vendor)):
        login = suggest("auth login --provider", vendor.name, "--endpoint", "URL", workspace=name)
        raise UsageError(
            f"The provider {vendor.name} needs the address of your server.",
            hint=f"Say which one the key is for:\n    {login}",
        )
    default = profiles.default_endpoint(variables, config, vendor)
    # Only the default vendor's variable may belong to another workspace.
    if name and vendor is DEFAULT and not same_endpoint(default.value, vendor.hosted):
        raise UsageError(
            f"The new workspace {name} needs an endpoint of its own.",
            hint="Say which one the key is for:\n"
            f"    {suggest('auth login --endpoint', default.value, workspace=name)}\n"
            f"    {suggest('auth login --endpoint', vendor.hosted, workspace=name)}",
        )
    stated = default.source == profiles.BUILT_IN and variables.project.stated_endpoint(vendor)
    if stated and not same_endpoint(stated, default.value):
        raise UsageError(
            f"{variables.project.place} names an endpoint, which a project cannot choose.",
            hint="Say which one the key is for with --endpoint.",
        )
    return default
