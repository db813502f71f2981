"""What LangSmith or dago's own service would hold for a project, and the risks in that."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.change import Lowered
from dago_cli.core.fields import SCOPE
from dago_cli.core.files import select_files
from dago_cli.manifest.trees import Snapshot

# A workspace fills these in by itself, so a value there is nobody's edit.
CHOSEN = frozenset(
    key
    for key in fields.KNOWN
    if key == "model" or (key.startswith(fields.SANDBOX) and not key.endswith(".scope"))
)

# Each setting's values, from the narrowest to the widest.
_WIDTHS = {
    "permissions.visibility": ("user", "tenant"),
    "permissions.tenant_access_level": ("read", "run", "write"),
    "permissions.identity": ("personal", "shared"),
    "backend.type": ("state", "sandbox", "computer_environment"),
}
_POLICIES = fields.SANDBOX + "policy_ids"


def lower(spec: AgentSpec, agent: Observed | None, links: Iterable[str]) -> Lowered:
    """`Agents.lower`, for an agent that has linked skills at these paths."""
    blockers = tuple(
        f"{link} is a linked skill on the agent, and dago does not touch those. "
        "Rename the project's skill, or remove the link in LangSmith."
        for link in sorted(Snapshot({}, frozenset(links)).links_over(spec.files))
    )
    spec = _without_defaults(spec, agent)
    return Lowered(spec, blockers, permission_risks(agent, spec))


def _without_defaults(spec: AgentSpec, agent: Observed | None) -> AgentSpec:
    """The spec without the defaults that the agent omits, so that their absence is no change.

    A project always has an AGENTS.md, and its sandbox a scope. An agent need have neither.
    """
    if agent is None:
        return spec
    settings, files = dict(spec.settings), spec.files
    is_unscoped = agent.settings.get("backend.type") == "sandbox" and SCOPE not in agent.settings
    if is_unscoped and settings.get(SCOPE) == "thread":
        del settings[SCOPE]
    if "AGENTS.md" not in agent.files and files.get("AGENTS.md") == b"":
        files = select_files(files, (path for path in files if path != "AGENTS.md"))
    return replace(spec, settings=settings, files=files)


def permission_risks(agent: Observed | None, spec: AgentSpec) -> tuple[str, ...]:
    """A sentence for each change that widens who may use the agent, or what its sandbox may do."""
    old = agent.settings if agent else {}
    # A deploy clears only the settings that dago set before, and keeps the others.
    owned = agent.baseline.settings if agent and agent.baseline else {}
    new = {**{key: value for key, value in old.items() if key not in owned}, **spec.settings}
    wider = []
    for key, order in _WIDTHS.items():
        was, now = fields.effective(old, key), fields.effective(new, key)
        if was in order and now in order and order.index(now) > order.index(was):
            change = f"goes from {was} to {now}" if agent else f"is {now}, not the default {was}"
            wider.append(f"{key} {change}")
    for key in fields.KNOWN:
        if key.startswith(fields.SHARED_USERS):
            added = [str(user) for user in new.get(key) or () if user not in (old.get(key) or ())]
            if added:
                wider.append(f"{key} {'gains' if agent else 'has'} {', '.join(added)}")
    dropped = [str(p) for p in old.get(_POLICIES) or () if p not in (new.get(_POLICIES) or ())]
    if dropped and new.get("backend.type") == "sandbox":
        wider.append(f"{_POLICIES} loses {', '.join(dropped)}")
    label = "Wider permissions" if agent else "Permissions"
    return tuple(f"{label}: {text}." for text in wider)
