"""Owners: the application and user that a thread or a memory belongs to."""

from __future__ import annotations

from typing import Literal, NamedTuple

from dago_cli.core.errors import UnsupportedError, WorkspaceError

MAX_USER = 256

OwnerPart = Literal["app", "user"]


class Owner(NamedTuple):
    """`app` is the name of a key, and `user` is that application's own name for one of its users.

    As a filter, a part that is None takes all.
    """

    app: str | None = None
    user: str | None = None

    def __str__(self) -> str:
        if self.app and self.user:
            return f"user {self.user} of {self.app}"
        return f"user {self.user}" if self.user else self.app or "operators"


OPERATORS = Owner()
ANYONE = Owner()


def no_owners() -> UnsupportedError:
    """The error of a hosted service that is asked about an application or a user."""
    return UnsupportedError(
        "This workspace does not know applications and their users.",
        instead="Only dago's own workspace does, under `dago serve`.",
    )


def checked_user(name: str) -> str:
    """A header must carry the name unchanged, or two users could become one on the way."""
    if not 0 < len(name) <= MAX_USER or not name.isprintable() or name != name.strip():
        raise WorkspaceError(
            f"The name of a user or an application has 1 to {MAX_USER} printable characters,"
            " and no space at either end.",
            code="invalid_user",
            status=400,
        )
    return name
