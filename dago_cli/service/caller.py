"""Who calls the service: a key, what it may do, and the user that it speaks for."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from dago_cli.core.owners import OPERATORS, Owner, checked_user
from dago_cli.core.roles import Role

APP_RUNS = 50  # at once, which is a quarter of what one replica works on by default


@dataclass(frozen=True, kw_only=True)
class Rights:
    """What a key may do besides its role.

    `max_runs` limits any key's unfinished runs. The rest is only asked of an application's.

    `agents` holds names or ids.
    """

    agents: tuple[str, ...] = ()
    may_approve: bool = False
    show_tools: bool = False
    max_runs: int | None = None


@dataclass(frozen=True)
class Caller:
    """Who makes a request.

    `name` is the key's, or None for someone who has opened the database directly.
    """

    name: str | None = None
    role: Role = "admin"
    rights: Rights = field(default_factory=Rights)
    user: str | None = field(default=None, repr=False)

    def for_user(self, user: str | None) -> Caller:
        return replace(self, user=None if user is None else checked_user(user))

    @property
    def is_app(self) -> bool:
        return self.role == "app"

    @property
    def owner(self) -> Owner:
        """Whose its new threads are.

        An operator's key that names a user stands for an application, so that a chat front end
        which was given such a key does not mix its users either.
        """
        return Owner(self.name, self.user) if self.is_app or self.user else OPERATORS

    @property
    def may_approve(self) -> bool:
        return not self.is_app or self.rights.may_approve

    @property
    def sees_tools(self) -> bool:
        return not self.is_app or self.rights.show_tools

    def may_see(self, owner: Owner) -> bool:
        return self.owner in (OPERATORS, owner)

    def may_call(self, agent_id: str, agent_name: str) -> bool:
        return not self.is_app or not {agent_id, agent_name}.isdisjoint(self.rights.agents)


IN_PROCESS = Caller()
