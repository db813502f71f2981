"""One workspace's API, with the agent versions and skills that have been read from it."""

from __future__ import annotations

from collections.abc import Iterator

from dago_cli.core.documents import Json
from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.core.identity import Mark
from dago_cli.providers.claude.api import Api, age, route
from dago_cli.providers.claude.skills import SkillStore
from dago_cli.providers.claude.wire import AgentPin, Version, read_version


class Client:
    """The API and the caches that all readers and writers of one workspace share."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.versions = Versions(api)
        self.skills = SkillStore(api)


class Versions:
    """Reads agents' versions. A version never changes, so each is read once."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[AgentPin, Version] = {}
        self._listed: list[Version] | None = None

    def take(self, raw: Json) -> Version:
        version = read_version(raw)
        self._known[version.pin] = version
        return version

    def head(self, agent_id: str) -> Version:
        """The latest version. Only this says whether the agent is archived."""
        try:
            return self.take(self._api.get(route("agents", agent_id)))
        except WorkspaceError as error:
            if not (isinstance(error, NotFoundError) or error.status == 400):  # a malformed id
                raise
            raise NotFoundError(f"The workspace has no agent {agent_id}.", status=404) from error

    def at(self, pin: AgentPin) -> Version:
        path = route("agents", pin.id)
        return self._known.get(pin) or self.take(self._api.get(path, {"version": pin.version}))

    def heads(self, *, archived: bool = False) -> list[Version]:
        """The active agents or the archived ones, subagents included."""
        listed = map(self.take, self._api.items("/agents", {"include_archived": archived or None}))
        chosen = [version for version in listed if version.archived == archived]
        if not archived:
            self._listed = chosen
        return chosen

    def as_listed(self) -> list[Version]:
        """The active agents of the last list, which may have changed since."""
        return self.heads() if self._listed is None else self._listed

    def made_since(self, listed: list[Version]) -> list[Version]:
        """The active agents that are newer than a list. The bound is the service's own time."""
        newest = max((version.raw for version in listed), key=age, default={})
        query = {"created_at[gte]": newest.get("created_at")}
        return [self.take(raw) for raw in self._api.items("/agents", query)]

    def back_from(self, head: Version) -> Iterator[Version]:
        """This version and each one before it. Pages are read as they are needed."""
        yield head
        query: dict[str, object] | None = {"limit": 100}
        for number in range(head.number - 1, 0, -1):
            pin = AgentPin(head.id, number)
            while pin not in self._known and query:
                page, cursor = self._api.page(route("agents", head.id, "versions"), query)
                for raw in page:
                    self.take(raw)
                query = query | {"page": cursor} if cursor and cursor != query.get("page") else None
            if pin in self._known:
                yield self._known[pin]

    def baseline(self, head: Version) -> Version | None:
        """The newest version that dago wrote."""
        return next((version for version in self.back_from(head) if version.stamp), None)

    def mark(self, head: Version) -> Mark | None:
        """The agent's mark, from an old version if another tool has erased it from the head."""
        marks = (version.mark for version in self.back_from(head))
        mark = next(filter(None, marks), None)
        return mark and mark._replace(listed=head.mark is not None)


def active_head(client: Client, agent_id: str) -> Version | None:
    """The agent's latest version, or None if it is archived or does not exist."""
    try:
        head = client.versions.head(agent_id)
    except NotFoundError:
        return None
    return None if head.archived else head
