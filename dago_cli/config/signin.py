"""What `auth login` will log in to, and what that changes in the config."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dago_cli.config import resolve
from dago_cli.config.file import Config, key_of
from dago_cli.config.resolve import Profile
from dago_cli.config.values import Sourced, check_url, check_workspace_id, same_endpoint
from dago_cli.config.variables import Variables
from dago_cli.core.errors import UsageError
from dago_cli.core.hints import suggest
from dago_cli.core.target import HOSTED_ENDPOINT


@dataclass(frozen=True)
class LoginPlan:
    profile: Profile
    changes: Mapping[str, str | None]


def plan_login(
    name: str | None,
    endpoint: str | None,
    workspace_id: str | None,
    variables: Variables,
    config: Config,
) -> LoginPlan:
    """`endpoint` and `workspace_id` are the flags, which the config then remembers."""
    endpoint_key, id_key = key_of(name, "endpoint"), key_of(name, "workspace_id")
    if endpoint is not None:
        where = Sourced(check_url(endpoint.strip(), "--endpoint"), "--endpoint")
    else:
        where = _known_endpoint(name, variables, config)

    changes: dict[str, str | None] = {}
    if name or endpoint is not None or workspace_id is not None:
        changes[endpoint_key] = where.value
        before = config.entries.get(endpoint_key)
        if isinstance(before, str) and not same_endpoint(before, where.value):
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
    profile = resolve.find_profile(name, variables, after)
    if not same_endpoint(profile.endpoint.value, where.value):
        # The shell points the default workspace elsewhere, so its values are not this login's.
        api = resolve.chosen_api(variables, after.get("api"))
        profile = Profile(name, where, after.get(id_key), api)
    if workspace_id is not None:
        profile = profile._replace(workspace_id=after.get(id_key))
    return LoginPlan(profile, {k: v for k, v in changes.items() if config.entries.get(k) != v})


def _known_endpoint(name: str | None, variables: Variables, config: Config) -> Sourced:
    if name and (own := config.get(key_of(name, "endpoint"))):
        return own
    default = resolve.default_endpoint(variables, config)
    if name and not same_endpoint(default.value, HOSTED_ENDPOINT):
        raise UsageError(
            f"The new workspace {name} needs an endpoint of its own.",
            hint="Say which one the key is for:\n"
            f"    {suggest('auth login --endpoint', default.value, workspace=name)}\n"
            f"    {suggest('auth login --endpoint', HOSTED_ENDPOINT, workspace=name)}",
        )
    stated = variables.project.stated_endpoint if default.source == resolve.BUILT_IN else None
    if stated and not same_endpoint(stated, default.value):
        raise UsageError(
            f"{variables.project.place} names an endpoint, which a project cannot choose.",
            hint="Say which one the key is for with --endpoint.",
        )
    return default
