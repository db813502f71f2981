"""Making the inputs `api-key`, `endpoint` and `workspace-id` the workspace that a command opens."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import tomlkit

from dago_cli.action.inputs import Inputs
from dago_cli.checks.file import load_checks
from dago_cli.config import resolve, values
from dago_cli.config.envfile import Warn
from dago_cli.config.file import VERSION, load_config
from dago_cli.config.variables import ENDPOINT_NAMES, KEY_NAMES, WORKSPACE_ID_NAME, Variables
from dago_cli.core.errors import ConfigError, DagoError, MissingExtraError
from dago_cli.core.target import LOCAL
from dago_cli.deploy.site import guard_workspace
from dago_cli.project.discover import find_projects
from dago_cli.project.environments import find_environment, read_tables
from dago_cli.project.findings import Findings
from dago_cli.project.git import find_repository
from dago_cli.project.model import ProjectRef

KEY, ENDPOINT = KEY_NAMES[0], ENDPOINT_NAMES[0]


@contextmanager
def workspace_from(inputs: Inputs, *, warn: Warn) -> Iterator[None]:
    """The inputs become the default workspace, and also any named one that the runner lacks."""
    given = _checked(inputs)
    # The command reads the same files, and warns of them itself.
    variables = Variables(inputs.folder, warn=lambda message: None)
    chosen = {folder: resolve.chosen_name(name, variables) for folder, name in _names(inputs)}
    names = set(chosen.values())
    if any(name == LOCAL and _runs_agent(inputs, folder) for folder, name in chosen.items()):
        # Left to `verify`, this would be a deploy that is made, "fails its checks" and is undone.
        raise DagoError(
            "The Action cannot run agents on the workspace `local`. Nothing was changed.",
            code=MissingExtraError.code,
        )
    if LOCAL in names and given:
        warn("The workspace is `local`, so api-key, endpoint and workspace-id are not used.")
    with ExitStack() as stack:
        stack.enter_context(_exported(given))
        if remote := sorted(name for name in names if name and name != LOCAL):
            config = load_config()
            tables = {}
            for name in remote:
                known = name in config.workspaces
                profile = resolve.find_profile(name if known else None, variables, config)
                if known:
                    _require_agreement(profile, inputs)
                elif key := resolve.key_in_variables(profile, variables):
                    stack.enter_context(_exported({KEY: key.secret.value}))
                tables[name] = _table(profile, inputs, own_key=known and not inputs.api_key)
            # A file of the step's own, so that a self-hosted runner's config is never changed.
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="dago-"))
            path = Path(scratch, "config.toml")
            path.write_bytes(tomlkit.dumps({"version": VERSION, "workspaces": tables}).encode())
            stack.enter_context(_exported({"DAGO_CONFIG": str(path)}))
        yield


def guarded_workspace(folder: Path, env: str) -> str | None:
    """The environment's workspace, for a command that has no --env to find and guard it."""
    root, findings = (folder if folder.is_dir() else folder.parent).resolve(), Findings()
    entries = [path.name for path in root.iterdir()]
    environment = find_environment(env, root, find_repository(root), entries, findings)
    if environment is None:
        raise findings.failure("The environment")
    findings.raise_errors("The environment")
    target = resolve.resolve_target(environment.workspace, Path.cwd(), warn=lambda message: None)
    guard_workspace(
        ProjectRef(root=root, name=env, deployment_id=None, environment=environment), target
    )
    return environment.workspace


def _checked(inputs: Inputs) -> dict[str, str]:
    """Checked here, so that an error names the input and not the variable that carries it."""
    given = {}
    if inputs.api_key:
        given[KEY] = values.check_key(inputs.api_key.value, "The input `api-key`").value
    if inputs.endpoint:
        given[ENDPOINT] = values.check_url(inputs.endpoint, "The input `endpoint`")
    if inputs.workspace_id:
        label = "The input `workspace-id`"
        given[WORKSPACE_ID_NAME] = values.check_workspace_id(inputs.workspace_id, label)
    return given


def _names(inputs: Inputs) -> Iterator[tuple[Path, str | None]]:
    """Each project, and the workspace that dago.toml gives it. The command reports a bad file."""
    for folder in find_projects(inputs.folder) if inputs.every else [inputs.folder]:
        if inputs.env is None:
            yield folder, None
        else:
            tables = read_tables(folder.resolve(), find_repository(folder), Findings()) or {}
            yield folder, tables.get(inputs.env, {}).get("workspace")


def _runs_agent(inputs: Inputs, folder: Path) -> bool:
    if inputs.command == "deploy":
        return inputs.verify and bool(load_checks(folder))
    return inputs.command in ("run", "test")


def _require_agreement(profile: resolve.Profile, inputs: Inputs) -> None:
    configured_id = profile.workspace_id.value if profile.workspace_id else None
    if inputs.endpoint and not values.same_endpoint(inputs.endpoint, profile.endpoint.value):
        name = "endpoint"
    elif configured_id and (inputs.workspace_id or configured_id).lower() != configured_id.lower():
        name = "workspace-id"
    else:
        return
    raise ConfigError(
        f"The input `{name}` differs from what {profile.endpoint.source} on this runner sets for "
        f"the workspace {profile.name}. No key was sent.",
        hint="Make them agree, or remove one of them.",
    )


def _table(profile: resolve.Profile, inputs: Inputs, *, own_key: bool) -> dict[str, str]:
    table = {
        "endpoint": profile.endpoint.value,
        "workspace_id": profile.workspace_id.value if profile.workspace_id else inputs.workspace_id,
        "api": profile.api.value,
        "api_key_env": profile.api_key_env if own_key else KEY,
    }
    return {name: value for name, value in table.items() if value}


@contextmanager
def _exported(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
