"""One look at the workspace: agents' heads, with the skills and schedules beside them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence

from dago_cli.core.documents import Json
from dago_cli.core.errors import NotFoundError
from dago_cli.core.files import Files
from dago_cli.providers.claude.api import Api
from dago_cli.providers.claude.skills import Library
from dago_cli.providers.claude.team import Member, Skills, Team
from dago_cli.providers.claude.versions import Versions
from dago_cli.providers.claude.wire import SkillPin, Version
from dago_cli.system.lazy import Once
from dago_cli.system.tasks import each


class Parts:
    """What the readers and writers of one workspace share."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.versions = Versions(api)
        self.library = Library(api)


class Sight:
    """The skills are listed after the heads, or a fresh pin could look like a deleted skill."""

    def __init__(self, parts: Parts, heads: Iterable[Version], agent_id: str | None = None) -> None:
        """With an `agent_id`, it is a look at that agent alone."""
        self.parts = parts
        self.heads = {head.id: head for head in heads}
        self.is_of_a_write = False
        self.shelf = Once(parts.library.shelf)
        self.deployments: Callable[[], Sequence[Json]] = Once(
            lambda: list(parts.api.items("/deployments", {"agent_id": agent_id}))
        )

    @classmethod
    def of(cls, parts: Parts, head: Version) -> Sight:
        """One agent, with those of its subagents that are not archived."""
        found = each(lambda pin: active_head(parts, pin.id), head.content.roster)
        return cls(parts, [head, *filter(None, found)], head.id)

    @classmethod
    def after(cls, parts: Parts, written: Version) -> Sight:
        """What a write has left, with no further request."""
        sight = cls(parts, [written, *map(parts.versions.at, written.content.roster)], written.id)
        sight.is_of_a_write = True
        return sight

    def roster(self, version: Version, without: Collection[str] = ()) -> dict[str, Version]:
        """The versions that it pins, by their folders."""
        folders: dict[str, Version] = {}
        for pin in version.content.roster:
            if pin.id not in without:
                pinned = self.parts.versions.at(pin)
                is_taken = pinned.folder.casefold() in map(str.casefold, folders)
                folders[pinned.folder + (f"-{pinned.id}" if is_taken else "")] = pinned
        return folders

    def team(
        self,
        version: Version,
        *,
        without: Collection[str] = (),
        reads: Callable[[SkillPin], bool] = lambda pin: True,
    ) -> Team:
        """`without` are ids of subagents. Of the skills it has those that `reads` chooses."""
        roster = self.roster(version, without)
        subagents = {folder: self.member(pinned, reads) for folder, pinned in roster.items()}
        return Team(self.member(version, reads), subagents)

    def member(self, version: Version, reads: Callable[[SkillPin], bool]) -> Member:
        content = version.content
        return Member(content.role, self._skills(version, reads), content.oddities)

    def _skills(self, version: Version, reads: Callable[[SkillPin], bool]) -> Skills:
        library = self.parts.library
        if version.stamp and version.stamp.first_versions:
            library.vouch(version.content.skills)
        pins = [pin for pin in version.content.skills if reads(pin)]
        skills = library.read(pins, self.shelf()) if pins else []
        named: dict[str, Files] = {}
        for pin, skill in zip(pins, skills, strict=True):
            if skill:
                named[skill.name + (f"-{pin.id}" if skill.name in named else "")] = skill.files
        return named


def no_skills(pin: SkillPin) -> bool:
    return False


def active_head(parts: Parts, agent_id: str) -> Version | None:
    try:
        head = parts.versions.head(agent_id)
    except NotFoundError:
        return None
    return None if head.archived else head
