"""What every command shares: its context object and its common options."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from dago_cli.commands import choices
from dago_cli.commands.option_types import whole_number
from dago_cli.config.resolve import Resolver
from dago_cli.core.errors import ConfigError
from dago_cli.core.hints import invocation
from dago_cli.core.vendors import DEFAULT, Vendor
from dago_cli.providers.table import connect
from dago_cli.ui.output import Output

if TYPE_CHECKING:
    from dago_cli.project.model import Project, ProjectRef
    from dago_cli.workspace.base import Workspace


@dataclass(frozen=True, eq=False, repr=False)
class App:
    """A command's way to the outside. The Action gives it streams and a resolver of its own."""

    out: Output
    stdin: TextIO | None = None
    debug: bool = False
    resolver: Resolver = field(default_factory=Resolver)

    def project(self, folder: Path, env: str | None, *, verbose: bool = False) -> Project:
        """Load a project, and print its warnings."""
        from dago_cli.project.load.loader import load_project
        from dago_cli.ui.project import show_left_out

        project = load_project(folder, env=env)
        self.out.problems(project.warnings)
        show_left_out(self.out, project.left_out, verbose=verbose)
        return project

    def vendor(self, name: str | None, project: ProjectRef | None = None) -> Vendor:
        """Whose rules hold in that workspace, offline. Only one that -w names has to exist."""
        implied = project.workspace if project else None
        try:
            return self.resolver.vendor(implied if name is None else name, Path.cwd())
        except ConfigError:
            if name is None:
                return DEFAULT
            raise

    def workspace(self, name: str | None, project: ProjectRef | None = None) -> Workspace:
        """Open the workspace that -w, or else the project's environment, names.

        It is closed when the command ends.
        """
        from dago_cli.ops.lookup import find_workspace

        context = click.get_current_context()
        if project and project.environment:
            context.with_resource(invocation(env_workspace=project.workspace))
        target = find_workspace(self.resolver, name, project, self.out.warn)
        if not target.is_local:
            from dago_cli.http.ahead import connecting  # it loads ssl

            context.with_resource(connecting(target.endpoint))
        return context.with_resource(connect(target))

    def workspace_in(self, env: str | None, name: str | None) -> Workspace:
        """Open a workspace for a command that reads no project. --env chooses it unless -w does."""
        if env is None:
            return self.workspace(name)
        from dago_cli.deploy.context import guard_workspace
        from dago_cli.project.load.loader import load_declared_home

        home = load_declared_home(Path(), env)
        opened = self.workspace(name, home)
        guard_workspace(home, opened.target)
        return opened


class _WithExamples(click.Command):
    def __init__(self, *args: Any, examples: list[str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.examples = examples

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples" if len(self.examples) > 1 else "Example"):
            formatter.write("".join(f"  {example}\n" for example in self.examples))


class Command(_WithExamples):
    """A command that takes --json and --debug.

    Its function gets the App first, and returns an exit code or None.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += [
            click.Option([flag], is_flag=True, expose_value=False, help=text)
            for flag, text in (
                ("--json", "Print the result as one JSON object."),
                ("--debug", "Log requests, and show where an error came from."),
            )
        ]

    def invoke(self, ctx: click.Context) -> Any:
        app: App = ctx.obj
        if app.debug:
            from dago_cli.ui.debug import logging_to

            ctx.with_resource(logging_to(app.out))
        folder = None if ctx.params.get("every") else ctx.params.get("folder")
        given = {name: ctx.params.get(name) for name in ("env", "workspace")}
        # `adopt` and `pull` take an AGENT too, but as an argument that says something else.
        agent = ctx.params.get("agent") if any("--agent" in p.opts for p in self.params) else None
        ctx.with_resource(invocation(agent=agent, folder=folder, **given))
        assert self.callback is not None
        return self.callback(app, **ctx.params)


class Group(_WithExamples, click.Group):
    """A command with subcommands, which are made with `@group.command(examples=[...])`."""

    command_class = Command


Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def workspace_option_for(purpose: str) -> Decorator:
    return click.option(
        "-w", "--workspace", metavar="NAME", shell_complete=choices.workspaces, help=purpose
    )


def env_option_for(purpose: str) -> Decorator:
    return click.option("--env", metavar="NAME", shell_complete=choices.environments, help=purpose)


dir_option: Decorator = click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="The project folder (default: the current one).",
)
env_option = env_option_for("Use this environment's agent, such as staging.")
workspace_option = workspace_option_for("A workspace from your config, `claude` or `local`.")
yes_option: Decorator = click.option("-y", "--yes", is_flag=True, help="Do not ask to confirm.")
all_option: Decorator = click.option(
    "--all", "every", is_flag=True, help="Take every project under --dir."
)
jobs_option: Decorator = click.option(
    "--jobs",
    type=whole_number(1, 64),
    default=16,
    metavar="N",
    help="With --all, work on this many agents at once (default: 16).",
)
stat_option: Decorator = click.option(
    "--stat", is_flag=True, help="List the changes, with no diffs."
)
verbose_option: Decorator = click.option(
    "-v", "--verbose", is_flag=True, help="List the files that are left out."
)
overwrite_option: Decorator = click.option(
    "--overwrite",
    is_flag=True,
    help="Go on even if that undoes an outside edit, another deploy or a rollback.",
)


def project_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """--dir, --env and -w."""
    return dir_option(env_option(workspace_option(command)))


def workspace_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """--env and -w, for `App.workspace_in`."""
    return env_option_for("Use this environment's workspace.")(workspace_option(command))


def refuse_together(first: str, **others: object) -> None:
    """Raise if any of the other flags, named as keywords, was given with the first."""
    if given := next((name for name, value in others.items() if value), None):
        raise click.UsageError(
            f"{first} cannot be used with --{given.replace('_', '-')}.", click.get_current_context()
        )
