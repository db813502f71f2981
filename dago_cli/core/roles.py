"""Roles: what a key of dago's own workspace may do."""

from __future__ import annotations

from typing import Literal, get_args

Role = Literal["read", "run", "deploy", "admin"]

ROLES: tuple[Role, ...] = get_args(Role)  # each may do all that those before it may


def includes(role: Role, other: Role) -> bool:
    return ROLES.index(role) >= ROLES.index(other)
