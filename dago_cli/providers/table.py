"""The kinds of service: where each is, and where users keep its key. Each is imported on use.

This is the one module of providers/ that config/ and the front ends import.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, cast

from dago_cli.core.target import LOCAL, Target

if TYPE_CHECKING:
    import httpx

    from dago_cli.workspace.base import Workspace
    from dago_cli.workspace.provider import Provider


class Vendor(NamedTuple):
    """A remote service. `name` is its package here, and its value for `provider` in the config."""

    name: str
    title: str
    hosted: str
    key_variables: tuple[str, ...]  # the usual one first
    endpoint_variables: tuple[str, ...]
    workspace_id_variable: str
    key_prefixes: tuple[str, ...]
    starter_model: str | None = None  # for `init`, if it cannot run the template's
    lists_tools: bool = True  # if not, dago asks an MCP server itself, with the `local` extra

    @property
    def variable_prefixes(self) -> tuple[str, ...]:
        return tuple(name.removesuffix("API_KEY") for name in self.key_variables)


# Its variables set up the workspace that is used without -w. Each other vendor's set up a
# ready-made workspace of that vendor's name.
DEFAULT = Vendor(
    "langsmith",
    "LangSmith",
    "https://api.smith.langchain.com",
    ("LANGSMITH_API_KEY", "LANGCHAIN_API_KEY"),
    ("LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT"),
    "LANGSMITH_WORKSPACE_ID",
    ("lsv2_", "ls__"),
)
READY_MADE = {
    "claude": Vendor(
        "claude",
        "Claude",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY",),
        ("ANTHROPIC_BASE_URL",),
        "ANTHROPIC_WORKSPACE_ID",
        ("sk-ant-",),
        starter_model="anthropic:claude-sonnet-4-6",
        lists_tools=False,
    ),
}
VENDORS = {DEFAULT.name: DEFAULT, **READY_MADE}


def vendor_of(target: Target) -> Vendor:
    return VENDORS[target.provider] if target.provider else DEFAULT


def id_variable(target: Target) -> str | None:
    """The variable that gives the workspace's id, if it can have one."""
    return None if target.is_local else vendor_of(target).workspace_id_variable


def provider_named(name: str) -> Provider:
    """A vendor's, or that of the local workspace."""
    return cast("Provider", import_module(f"dago_cli.providers.{name}.provider"))


def provider_of(target: Target) -> Provider:
    return provider_named(LOCAL if target.is_local else vendor_of(target).name)


def connect(target: Target, *, transport: httpx.BaseTransport | None = None) -> Workspace:
    return provider_of(target).connect(target, transport)
