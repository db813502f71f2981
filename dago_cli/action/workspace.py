"""Making the inputs `api-key`, `endpoint` and `workspace-id` the workspace that a command opens."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from dago_cli.action.inputs import Inputs
from dago_cli.checks.file import load_checks
from dago_cli.config import resolve, values
from dago_cli.config.envfile import Warn
from dago_cli.config.file import Config, load_config
from dago_cli.config.values import Sourced
from dago_cli.config.variables import ENDPOINT_NAMES, KEY_NAMES, WORKSPACE_ID_NAME, Variables
from dago_cli.core.errors import ConfigError, DagoError, MissingExtraError
from dago_cli.core.target import LOCAL
from dago_cli.deploy.site import guard_workspace
from dago_cli.project.discover import find_projects
from dago_cli.project.environments import find_environment, read_policy
from dago_cli.project.findings import Findings
from dago_cli.project.git import find_repository
from dago_cli.project.load import load_home
from dago_cli.project.model import ProjectRef

KEY, ENDPOINT = KEY_NAMES[0], ENDPOINT_NAMES[0]


class InputResolver(resolve.Resolver):
    """The inputs are the default workspace, and also any named one that the runner lacks."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(_checked(inputs))
        self._inputs = inputs

    def profile(self, name: str | None, variables: Variables, config: Config) -> resolve.Profile:
        if name not in config.workspaces:
            default = super().profile(None, variables, config)
            return default._replace(name=name, api_key_env=KEY) if name else default
        own = super().profile(name, variables, config)
        _require_agreement(own, self._inputs)
        given_id = self.given.get(WORKSPACE_ID_NAME)
        return own._replace(
            workspace_id=own.workspace_id or (Sourced(given_id, "the input") if given_id else None),
            api_key_env=KEY if self._inputs.api_key else own.api_key_env,
        )

    def key(self, profile: resolve.Profile, variables: Variables) -> resolve.Key:
        lacked = profile.name not in load_config().workspaces
        found = lacked and resolve.key_in_variables(profile._replace(name=None), variables)
        return found or super().key(profile, variables)


def check_workspaces(inputs: Inputs, resolver: InputResolver, *, warn: Warn) -> None:
    """Stop before the first project for what is wrong with the workspace of any."""
    # The command reads the same files, and warns of them itself.
    variables = resolver.variables(inputs.folder, warn=lambda message: None)
    chosen = {folder: resolve.chosen_name(name, variables) for folder, name in _names(inputs)}
    names = set(chosen.values())
    if any(name == LOCAL and _runs_agent(inputs, folder) for folder, name in chosen.items()):
        # Left to `verify`, this would be a deploy that is made, "fails its checks" and is undone.
        raise DagoError(
            "The Action cannot run agents on the workspace `local`. Nothing was changed.",
            code=MissingExtraError.code,
        )
    if LOCAL in names and resolver.given:
        warn("The workspace is `local`, so api-key, endpoint and workspace-id are not used.")
    for name in sorted(name for name in names if name and name != LOCAL):
        resolver.profile(name, variables, load_config())


def guarded_workspace(folder: Path, env: str, resolver: InputResolver) -> str | None:
    """The environment's workspace, for a command that has no --env to find and guard it."""
    root, findings = (folder if folder.is_dir() else folder.parent).resolve(), Findings()
    entries = [path.name for path in root.iterdir()]
    repository = find_repository(root)
    policy = read_policy(root, repository, findings)
    environment = find_environment(env, policy, repository, entries, findings)
    if environment is None:
        raise findings.failure("The environment")
    findings.raise_errors("The environment")
    target = resolver.target(environment.workspace, Path.cwd(), warn=lambda message: None)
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
        environment = load_home(folder, inputs.env).environment
        yield folder, environment.workspace if environment else None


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
