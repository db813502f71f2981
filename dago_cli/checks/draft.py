"""A folder as it is, run on the local harness with mocks in place of some of its tools."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from importlib import import_module

from dago_cli.config.variables import model_variables
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import DagoError, MissingExtraError
from dago_cli.core.fields import SANDBOX
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import McpTool, shown_url
from dago_cli.core.mocks import Mocks, is_mocked
from dago_cli.core.runs import ToolCall
from dago_cli.mcp_servers.local import local_servers
from dago_cli.mcp_servers.lock import recorded
from dago_cli.mcp_servers.lock_file import LockedTool, read_lock
from dago_cli.project.model import ProjectRef
from dago_cli.providers.draft import DraftRuns
from dago_cli.runtime.blueprint import (
    HARNESS_TOOLS,
    Blueprint,
    Grant,
    Role,
    make_blueprint,
    server_for,
)
from dago_cli.runtime.hooks import Hooks
from dago_cli.runtime.mocks import MockRouter, real_names


class Draft(DraftRuns):
    """The runs of a project that is not deployed. `with_mocks` gives a copy with a new thread.

    Making one raises if the agent cannot run on this machine. An `unreviewed` draft reaches no MCP
    server, runs no command and installs nothing.

    The project supplies keys and tools.lock. For an earlier revision, `locked` goes before that
    lock, and the gates of `today` hold too. With `feign_shell`, an agent can run whose sandbox
    cannot be had here. Its model is offered a shell, and the run ends at a command with no mock.
    """

    def __init__(
        self,
        project: ProjectRef,
        spec: AgentSpec,
        warn: Callable[[str], None],
        *,
        unreviewed: bool = False,
        locked: Sequence[LockedTool] = (),
        today: AgentSpec | None = None,
        feign_shell: bool = False,
    ) -> None:
        self._no_shell = unreviewed
        if feign_shell and spec.settings.get("backend.type") == "sandbox":
            from dago_cli.runtime.sandbox.bubblewrap import sandbox_problem

            plain = {key: v for key, v in spec.settings.items() if not key.startswith(SANDBOX)}
            spec = replace(spec, settings=plain)
            self._no_shell = unreviewed or sandbox_problem() is not None
        blueprint = make_blueprint(spec)
        if blueprint.sandboxed and not self._no_shell:
            from dago_cli.runtime.sandbox.bubblewrap import require_sandbox

            require_sandbox()
        self._real_names = real_names(blueprint)
        if today:
            blueprint = _with_gates_of(make_blueprint(today), blueprint)
        try:
            import_module("dago_cli.runtime.execute")  # DraftRuns imports it only as it needs it
            from dago_cli.runtime.models.chat import make_models
        except ImportError as cause:
            raise MissingExtraError("Running a draft", "local") from cause
        models = make_models(blueprint, model_variables(project.root, warn))
        self._warn = warn
        self._unreviewed = unreviewed
        self._mocks: Mocks = {}
        self._grants = {grant for role in blueprint.roles for grant in role.grants}
        servers = [] if unreviewed else local_servers(grant.url for grant in self._grants)
        self._locked = {
            grant: McpTool(grant.name, entry.description, entry.input_schema)
            for lock in (read_lock(project.root) or (), locked)
            for grant in self._grants
            for entry in recorded(lock, shown_url(grant.url), grant.name, project.env)[:1]
        }
        self._defining = threading.Lock()
        self._offered = cache(self._ask_server)
        super().__init__(blueprint, models, servers, self._new_hooks({}, unreviewed, self._locked))

    def put_file(self, path: str, content: bytes) -> None:
        self._hooks.files.put(path, content)

    def can_mock(self) -> bool:
        return True

    def with_mocks(self, mocks: Mocks, *, only_mocks: bool = False) -> Draft:
        sealed = only_mocks or self._unreviewed
        definitions = self._locked
        if mocks or sealed:
            with self._defining:
                definitions = self._locked | {g: self._definition(g) for g in self._grants}
        draft = copy(self)
        draft._mocks = mocks
        draft._start_thread(self._new_hooks(mocks, sealed, definitions))
        return draft

    def is_mocked(self, call: ToolCall) -> bool:
        return is_mocked(call.name, self._real_names, self._mocks)

    def _new_hooks(self, mocks: Mocks, sealed: bool, tools: Mapping[Grant, McpTool]) -> Hooks:
        router = MockRouter(mocks, sealed)
        return Hooks(around_call=router.answer, definitions=tools, no_shell=self._no_shell)

    def _definition(self, grant: Grant) -> McpTool:
        if tool := self._locked.get(grant) or self._offered(grant.url).get(grant.name):
            return tool
        self._warn(
            f"Neither tools.lock nor a server describes {grant.name}, so the model sees only its "
            f"name. To record it, run `{suggest('mcp-servers lock')}`."
        )
        return McpTool(grant.name, input_schema={"additionalProperties": True})

    def _ask_server(self, url: str) -> dict[str, McpTool]:
        from dago_cli.runtime.mcp.client import list_tools

        try:
            return {tool.name: tool for tool in list_tools(server_for(url, self._servers))}
        except DagoError:  # a check with mocks may never need it
            return {}


def _with_gates_of(today: Blueprint, earlier: Blueprint) -> Blueprint:
    """The earlier agent, which may call a tool unasked only if today's agent may."""

    def tightened(role: Role) -> Role:
        same_role = [each for each in today.roles if each.name == role.name]
        gated = {
            grant.alias
            for grant in role.grants
            if not _is_ungated(grant.name, _holders(grant.name, same_role) or today.roles)
        }
        built_in = {name for each in same_role or [today.agent] for name in each.gated}
        return replace(role, gated=role.gated | gated | (built_in & set(HARNESS_TOOLS)))

    subagents = tuple(map(tightened, earlier.subagents))
    return replace(earlier, agent=tightened(earlier.agent), subagents=subagents)


def _holders(tool: str, roles: Sequence[Role]) -> list[Role]:
    return [role for role in roles if any(grant.name == tool for grant in role.grants)]


def _is_ungated(tool: str, roles: Sequence[Role]) -> bool:
    """Whether one of the roles has the tool, and none of them has it with a gate."""
    gates = [g.alias in role.gated for role in roles for g in role.grants if g.name == tool]
    return bool(gates) and not any(gates)
