"""The Action's inputs, which action.yml passes as variables."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path

from dago_cli.core.errors import UsageError
from dago_cli.core.secret import Secret

PREFIX = "DAGO_INPUT_"
SECRETS = ("api-key", "after-api-key", "github-token")

COMMANDS = ("validate", "plan", "deploy", "rollback", "test", "run", "mcp-sync", "doctor")
PROJECT_COMMANDS = ("validate", "plan", "deploy")
_TAKE_ALL = (*PROJECT_COMMANDS, "test")


@dataclass(frozen=True)
class WorkspaceInputs:
    """The four inputs that lead to a workspace. Their names start with `prefix`."""

    prefix: str = ""
    provider: str | None = None
    api_key: Secret | None = None
    endpoint: str | None = None
    workspace_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Inputs:
    command: str
    folder: Path
    every: bool
    env: str | None
    connection: WorkspaceInputs
    after: WorkspaceInputs  # for reading the environment that `env` comes after
    overwrite: bool
    verify: bool
    canary: str | None
    promote_after: str | None
    wait: bool
    check: bool
    prune: bool
    break_glass: str | None
    draft: bool
    repeat: str | None
    prompt: str = field(repr=False)
    comment: bool
    github_token: Secret | None


def take_inputs(environ: MutableMapping[str, str]) -> dict[str, str]:
    """The values by input name. The variables are removed, so that no .mcp.json can send one."""
    return {
        name.removeprefix(PREFIX).lower().replace("_", "-"): environ.pop(name)
        for name in list(environ)
        if name.startswith(PREFIX)
    }


def parse_inputs(given: Mapping[str, str]) -> Inputs:
    """Check the inputs. An empty one is absent, since GitHub passes an unset secret that way."""

    def text(name: str) -> str | None:
        return given.get(name, "").strip() or None

    def secret(name: str) -> Secret | None:
        return Secret(value) if (value := text(name)) else None

    def flag(name: str, default: bool = False) -> bool:
        value = (text(name) or str(default)).lower()
        if value not in ("true", "false"):
            raise UsageError(f"The input `{name}` must be true or false.")
        return value == "true"

    def connection(prefix: str) -> WorkspaceInputs:
        return WorkspaceInputs(
            prefix,
            text(f"{prefix}provider"),
            secret(f"{prefix}api-key"),
            text(f"{prefix}endpoint"),
            text(f"{prefix}workspace-id"),
        )

    command = text("command") or "plan"
    if command not in COMMANDS:
        raise UsageError(
            f"The input `command` cannot be `{command[:80]}`.",
            hint=f"Use one of {', '.join(COMMANDS)}. Options are inputs of their own.",
        )
    if flag("all") and command not in _TAKE_ALL:
        raise UsageError(
            f"The input `all` goes with {', '.join(_TAKE_ALL)}, and not with {command}."
        )
    # Ignoring this one would act on the live agent where a draft was meant.
    if flag("draft") and command != "test":
        raise UsageError(f"The input `draft` goes with test, and not with {command}.")
    if flag("prune") and command == "deploy" and not flag("all"):
        raise UsageError("The input `prune` looks at the whole repository, so it needs `all`.")
    if command == "run" and not text("prompt"):
        raise UsageError("The command run needs the input `prompt`.")
    return Inputs(
        command=command,
        folder=Path(text("dir") or "."),
        every=flag("all"),
        env=text("env"),
        connection=connection(""),
        after=connection("after-"),
        overwrite=flag("overwrite"),
        verify=flag("verify"),
        canary=text("canary"),
        promote_after=text("promote-after"),
        wait=flag("wait"),
        check=flag("check"),
        prune=flag("prune"),
        break_glass=text("break-glass"),
        draft=flag("draft"),
        repeat=text("repeat"),
        prompt=given.get("prompt", ""),
        comment=flag("comment", default=True),
        github_token=secret("github-token"),
    )
