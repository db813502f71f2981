"""Finding the tools that checks name and the agent lacks. `never_calls` would pass on those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dago_cli.checks.model import FILE, Check
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import Problem
from dago_cli.core.expectations import Expectations
from dago_cli.core.gates import tool_access
from dago_cli.core.monitors import Monitor
from dago_cli.project.findings import closest
from dago_cli.runtime.blueprint import EXECUTE, HARNESS_TOOLS, grants_of


class ToolNames:
    """The tools of an agent, of its subagents and of the harness."""

    def __init__(self, spec: AgentSpec) -> None:
        grants = [g for access in tool_access(spec.files).values() for g in grants_of(access.tools)]
        self._mockable = {grant.name for grant in grants}
        if spec.settings.get("backend.type") == "sandbox":
            self._mockable.add(EXECUTE.name)
        self._known = {*self._mockable, *HARNESS_TOOLS, *(grant.alias for grant in grants)}

    def unknown_in(self, check: Check) -> Iterator[tuple[str, str]]:
        """What is wrong, and the fix, for each name that can match no call."""
        yield from self.unknown_calls(check.turns)
        for name in check.mocks:
            if name not in self._mockable:
                fix = _nearest(name, self._mockable)
                yield f"The agent has no MCP tool named {name} to mock.", fix

    def unknown_calls(self, expected: Sequence[Expectations]) -> Iterator[tuple[str, str]]:
        named = (call.name for each in expected for call in (*each.calls, *each.never_calls))
        for name in dict.fromkeys(named):
            if name not in self._known:
                yield f"The agent has no tool named {name}.", _nearest(name, self._known)


def name_problems(
    checks: Sequence[Check], spec: AgentSpec, monitors: Sequence[Monitor] = ()
) -> list[Problem]:
    names = ToolNames(spec)
    found = [(f'Check "{check.name}"', names.unknown_in(check)) for check in checks]
    found += [(f'Monitor "{each.name}"', names.unknown_calls([each])) for each in monitors]
    return [
        Problem(FILE, f"{label}: {message}", fix, severity="warning")
        for label, unknown in found
        for message, fix in unknown
    ]


def _nearest(name: str, known: set[str]) -> str:
    longer = sorted((other for other in known if name.lower() in other.lower()), key=len)
    guess = longer[0] if longer else closest(name, sorted(known), cutoff=0.4)
    if name.lower() in ("bash", "shell") and "execute" in known:
        guess = "execute"
    return f"Did you mean {guess}?" if guess else "Name a tool that tools.json lists."
