"""Changes to who may use an agent, and to what its sandbox may do."""

from __future__ import annotations

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec, Observed

# Each setting's values, from the narrowest to the widest.
_WIDTHS = {
    "permissions.visibility": ("user", "tenant"),
    "permissions.tenant_access_level": ("read", "run", "write"),
    "permissions.identity": ("personal", "shared"),
    "backend.type": ("state", "sandbox", "computer_environment"),
}
_POLICIES = fields.SANDBOX + "policy_ids"


def permission_risks(agent: Observed | None, spec: AgentSpec) -> tuple[str, ...]:
    old = agent.settings if agent else {}
    # A deploy clears only the settings that dago set before, and keeps the others.
    owned = agent.baseline.settings if agent and agent.baseline else {}
    new = {**{key: value for key, value in old.items() if key not in owned}, **spec.settings}
    wider = []
    for key, order in _WIDTHS.items():
        was, now = fields.effective(old, key), fields.effective(new, key)
        if was in order and now in order and order.index(now) > order.index(was):
            wider.append(f"{key} goes from {was} to {now}")
    for key in fields.KNOWN:
        if key.startswith(fields.SHARED_USERS):
            added = [str(user) for user in new.get(key) or () if user not in (old.get(key) or ())]
            wider += [f"{key} gains {', '.join(added)}"] if added else []
    dropped = [str(p) for p in old.get(_POLICIES) or () if p not in (new.get(_POLICIES) or ())]
    if dropped and new.get("backend.type") == "sandbox":
        wider.append(f"{_POLICIES} loses {', '.join(dropped)}")
    return tuple(f"Wider permissions: {text}." for text in wider)
