from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from dago_cli.commands.app import App, Group, dir_option, workspace_option_for, workspace_options
from dago_cli.config import keychain, profiles, resolve
from dago_cli.config.edit import change_config
from dago_cli.config.file import load_config
from dago_cli.config.logins import load_logins, remove_logins, save_login
from dago_cli.config.profiles import Profile, chosen_name
from dago_cli.config.signin import overridden, plan_login, variable_in_use
from dago_cli.config.values import check_key, check_url
from dago_cli.config.variables import Variables
from dago_cli.core.errors import AuthError, ConfigError, UsageError
from dago_cli.core.hints import suggest
from dago_cli.core.secret import Secret
from dago_cli.core.target import LOCAL, Target
from dago_cli.core.vendors import DEFAULT, SERVICES
from dago_cli.project.load.loader import load_declared_home
from dago_cli.providers.table import connect
from dago_cli.ui.prompts import ask

MAX_KEY_LENGTH = 4096


@click.group("auth", cls=Group, examples=["dago auth login", "dago auth status -w staging"])
def command() -> None:
    """Store, show and remove API keys."""


@command.command(
    "login",
    context_settings={"allow_extra_args": True},  # click's own error would repeat a pasted key
    examples=[
        "dago auth login",
        "dago auth login -w eu --endpoint https://eu.api.smith.langchain.com",
        "dago auth login -w prod --provider claude",
        "dago auth login -w own --provider dago --endpoint https://agents.example.com",
        "dago auth login --with-token < key.txt",
    ],
)
@workspace_option_for("The workspace to log in to, or to add.")
@click.option(
    "--provider",
    type=click.Choice(list(SERVICES), case_sensitive=False),
    metavar="SERVICE",
    help=f"The key's service: {', '.join(SERVICES)} (default: {DEFAULT.name}).",
)
@click.option("--endpoint", metavar="URL", help="The API that the key is for.")
@click.option("--workspace-id", metavar="ID", help="Needed with an organisation-wide key.")
@click.option("--with-token", is_flag=True, help="Read the key from standard input.")
@click.option(
    "--insecure-storage",
    is_flag=True,
    help="Keep the key in a file that only you can read, not in the keyring.",
)
def login(
    app: App,
    workspace: str | None,
    provider: str | None,
    endpoint: str | None,
    workspace_id: str | None,
    with_token: bool,
    insecure_storage: bool,
) -> None:
    """Check an API key, and store it in the keyring.

    It is only ever sent to the endpoint that it was stored for.
    """
    if click.get_current_context().args:
        raise UsageError(
            "This command takes no argument: a key there would stay in your shell's history.",
            hint="Run it alone to be asked for the key, or pipe the key in with --with-token.",
        )
    variables = Variables(Path.cwd(), warn=app.out.warn)
    name = _remote_name(workspace, variables)
    profile, changes = plan_login(name, endpoint, workspace_id, provider, variables, load_config())
    name = profile.name
    if not insecure_storage:
        keychain.backend_name()  # fail before the user has fetched a key
    key = _read_key(profile.endpoint.value, with_token=with_token)
    if (vendor := profile.vendor_for(key)) is not profile.vendor:
        where, config = profile.endpoint.value, load_config()
        profile, changes = plan_login(name, where, workspace_id, vendor.name, variables, config)
    _try_key(profile.target(key))
    stored = save_login(name, profile.endpoint.value, key, in_file=insecure_storage)
    if changes:
        change_config(changes)

    app.out.data(_describe(profile) | {"key": {"kind": stored.kind, "source": stored.place}})
    app.out.line(("Logged in", "good"), f" to {profile.endpoint.value}.")
    app.out.fields(
        [("workspace", name and f"{name} (use it with -w {name})"), ("key", stored.place)]
    )
    if dropped := [key for key, value in changes.items() if value is None]:
        app.out.warn(f"Unset what belonged to the old endpoint: {', '.join(dropped)}.")
    if reason := overridden(profile, variables):
        app.out.warn(f"This login is not used for now. {reason}")


def _remote_name(workspace: str | None, variables: Variables) -> str | None:
    name = chosen_name(workspace, variables)
    if name == LOCAL:
        raise UsageError(
            "The name `local` is reserved for this machine's workspace, which needs no key.",
            hint="Name another workspace with -w.",
        )
    return name


def _read_key(endpoint: str, *, with_token: bool) -> Secret:
    piped = f"Pipe the key in:\n    {suggest('auth login --with-token')} < key.txt"
    if with_token and sys.stdin is not None and not sys.stdin.isatty():
        try:
            text = sys.stdin.read(MAX_KEY_LENGTH + 1)
        except UnicodeDecodeError:
            raise ConfigError("The key is not UTF-8 text.", hint="Save it as UTF-8.") from None
    else:
        text = ask(f"API key for {endpoint}", otherwise=piped, hidden=True)
    if len(text) > MAX_KEY_LENGTH:
        raise ConfigError("What was given is too long to be an API key.", hint=piped)
    if not (text := text.removeprefix("\ufeff").strip()):
        raise UsageError("No key was given.", hint=piped)
    return check_key(text, "The key")


def _try_key(target: Target) -> None:
    try:
        with connect(target) as workspace:
            # A name that matches nothing keeps the answer to one small page.
            workspace.agents.list(name="dago-auth-login")
    except AuthError as error:
        raise AuthError(
            f"{error.message} Nothing was stored.",
            hint="Check the key and --endpoint. An organisation-wide key needs --workspace-id.",
            status=error.status,
        ) from error


@command.command("status", examples=["dago auth status", "dago auth status -w staging"])
@workspace_options
@dir_option
def status(app: App, env: str | None, workspace: str | None, folder: Path) -> None:
    """Show which key is in use and where it came from, offline."""
    if env is not None:
        home = load_declared_home(folder, env)
        workspace = home.workspace if workspace is None else workspace
    variables = Variables(folder, warn=app.out.warn)
    name = chosen_name(workspace, variables)
    if name == LOCAL:
        app.out.data({"workspace": LOCAL, "endpoint": LOCAL, "workspace_id": None, "key": None})
        app.out.line("The local workspace needs no key.")
        return
    config = load_config()
    config.warn_of_unknown_keys(app.out.warn)
    profile = profiles.find_profile(name, variables, config)
    withheld = False
    try:
        key = resolve.find_key(profile, variables)
    except resolve.KeyWithheldError as error:  # this command sends nothing
        key, withheld = error.key, True
        app.out.warn(f"{error.message}\n{error.hint}")
    except ConfigError as error:
        error.details |= _describe(profile) | {"key": None}
        raise
    vendor = profile.vendor_for(None if withheld else key.secret)
    found = {"kind": key.kind, "source": key.source, "withheld": withheld}
    app.out.data(_describe(profile) | {"key": found})
    app.out.line((f"Workspace {name}" if name else "Default workspace", "strong"))
    app.out.fields(
        [
            ("key", f"from {key.source}" + (" (withheld)" if withheld else "")),
            ("endpoint", profile.endpoint.value),
            ("workspace id", profile.workspace_id.value if profile.workspace_id else None),
            ("API", profile.api.value if vendor is DEFAULT else vendor.name),
        ]
    )


@command.command("logout", examples=["dago auth logout", "dago auth logout -w staging"])
@workspace_option_for("The workspace to log out of.")
@click.option("--endpoint", metavar="URL", help="Remove only the key for this endpoint.")
def logout(app: App, workspace: str | None, endpoint: str | None) -> None:
    """Remove a workspace's stored keys. They stay valid until you revoke them."""
    variables = Variables(Path.cwd(), warn=app.out.warn)
    name = _remote_name(workspace, variables)
    if endpoint is not None:
        endpoint = check_url(endpoint.strip(), "--endpoint")
    elif name is None:
        config = load_config()
        vendor = profiles.default_vendor(variables, config)
        endpoint = profiles.default_endpoint(variables, config, vendor).value
    removed = remove_logins(lambda login: login.is_for(name, endpoint or login.endpoint))

    gone = [{"endpoint": login.endpoint, "kind": login.kind} for login in removed]
    app.out.data({"workspace": name, "removed": gone})
    for login in removed:
        app.out.line(f"Removed the key for {login.endpoint} from {login.place}.")
    if not removed:
        app.out.line(f"No key is stored for {f'the workspace {name}' if name else endpoint}.")
    for login in load_logins():
        if login.workspace == name:
            app.out.note(f"A key is still stored for {login.endpoint}; --endpoint removes it.")
    if name is None and (notice := variable_in_use(variables)):
        app.out.warn(notice)


def _describe(profile: Profile) -> dict[str, Any]:
    return {
        "workspace": profile.name,
        "endpoint": profile.endpoint.value,
        "workspace_id": profile.workspace_id.value if profile.workspace_id else None,
    }
