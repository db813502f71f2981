"""What a shell offers for -w and --env. It reads only names, and prints no error into a prompt."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from dago_cli.config.file import load_config
from dago_cli.config.values import check_workspace_name
from dago_cli.core.errors import DagoError
from dago_cli.core.target import LOCAL
from dago_cli.core.vendors import READY_MADE


def workspaces(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    names = {LOCAL, *READY_MADE}
    with suppress(DagoError, OSError):
        for name in load_config().workspaces:
            with suppress(DagoError):
                names.add(check_workspace_name(name, name))
    return _starting(typed, names)


def environments(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from dago_cli.project.files.environments import overlay_names, read_policy
    from dago_cli.project.findings import Findings
    from dago_cli.project.git.repository import find_repository

    names: list[str] = []
    with suppress(OSError, RuntimeError):
        # The shell has not expanded the line yet.
        root = Path(ctx.params.get("folder") or ".").expanduser().resolve()
        names += overlay_names([path.name for path in root.iterdir()])
        if policy := read_policy(root, find_repository(root), Findings()):
            names += policy.environments
    return _starting(typed, names)


def _starting(typed: str, names: Iterable[str]) -> list[str]:
    return sorted({name for name in names if name.startswith(typed)})
