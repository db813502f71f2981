"""Plan and deploy LLM agents that live as folders in git.

The names in `__all__` are the public API. Everything else in the package is private.
"""

# Not imported from `typing`, and every name is loaded on first use: this file is on the way to
# `dago --help`.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from dago_cli.api import (
        cancel_thread,
        deploy_project,
        deploy_projects,
        list_threads,
        load_project,
        load_projects,
        open_workspace,
        plan_project,
        plan_projects,
        prune_agents,
        read_thread,
        run_agent,
    )
    from dago_cli.core.errors import (
        ChecksFailedError,
        ConfigError,
        DagoError,
        DriftError,
        ProjectError,
        RefusedError,
        TimeLimitError,
        WorkspaceError,
    )
    from dago_cli.core.runs import RunResult
    from dago_cli.deploy.plan import Plan
    from dago_cli.deploy.result import Deployed
    from dago_cli.project.model import Project
    from dago_cli.version import __version__
    from dago_cli.workspace.base import Workspace

__all__ = [
    "ChecksFailedError",
    "ConfigError",
    "DagoError",
    "Deployed",
    "DriftError",
    "Plan",
    "Project",
    "ProjectError",
    "RefusedError",
    "RunResult",
    "TimeLimitError",
    "Workspace",
    "WorkspaceError",
    "__version__",
    "cancel_thread",
    "deploy_project",
    "deploy_projects",
    "list_threads",
    "load_project",
    "load_projects",
    "open_workspace",
    "plan_project",
    "plan_projects",
    "prune_agents",
    "read_thread",
    "run_agent",
]

_HOMES = {
    "Deployed": "deploy.result",
    "Plan": "deploy.plan",
    "Project": "project.model",
    "RunResult": "core.runs",
    "Workspace": "workspace.base",
    "__version__": "version",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        home = _HOMES.get(name, "core.errors" if name.endswith("Error") else "api")
        return getattr(import_module(f"dago_cli.{home}"), name)

    def __dir__() -> list[str]:
        return __all__
