"""Roles: what a key of dago's own workspace may do."""

from __future__ import annotations

from typing import Literal

Role = Literal["read", "run", "deploy", "admin", "app"]

# The roles of operators. Each may do all that those before it may.
ROLES: tuple[Role, ...] = ("read", "run", "deploy", "admin")


def includes(role: Role, other: Role) -> bool:
    """An application may only call agents, which an operator who may run them can do too."""
    if role == "app":
        return other == "app"
    return ROLES.index(role) >= ROLES.index("run" if other == "app" else other)
