"""What a workspace held at one moment: agents, skills and schedules."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence

from dago_cli.core.documents import Json
from dago_cli.core.files import Files
from dago_cli.providers.claude.client import Client, active_head
from dago_cli.providers.claude.team import Member, Skills, Team
from dago_cli.providers.claude.wire import SkillPin, Version
from dago_cli.system.lazy import Once
from dago_cli.system.tasks import each


class Inventory:
    """Agents' latest versions, with the skills and schedules listed on first use.

    The skills are listed after the agents, or a fresh pin could look like a deleted skill.
    """

    def __init__(
        self, client: Client, heads: Iterable[Version], agent_id: str | None = None
    ) -> None:
        """With an `agent_id`, only that agent's schedules are listed."""
        self.client = client
        self.heads = {head.id: head for head in heads}
        self.follows_write = False
        self.listed_skills = Once(client.skills.listing)
        self.deployments: Callable[[], Sequence[Json]] = Once(
            lambda: list(client.api.items("/deployments", {"agent_id": agent_id}))
        )

    @classmethod
    def of(cls, client: Client, head: Version) -> Inventory:
        """One agent, with those of its subagents that are not archived."""
        found = each(lambda pin: active_head(client, pin.id), head.content.roster)
        return cls(client, [head, *filter(None, found)], head.id)

    @classmethod
    def after(cls, client: Client, written: Version) -> Inventory:
        """What a write has left, with no further request."""
        inventory = cls(
            client, [written, *map(client.versions.at, written.content.roster)], written.id
        )
        inventory.follows_write = True
        return inventory

    def roster(self, version: Version, without: Collection[str] = ()) -> dict[str, Version]:
        """The subagents' versions that this version pins, by their folders."""
        folders: dict[str, Version] = {}
        for pin in version.content.roster:
            if pin.id not in without:
                pinned = self.client.versions.at(pin)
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
        """This version with its subagents, except those whose ids are in `without`.

        It has only the skills that `reads` chooses.
        """
        roster = self.roster(version, without)
        subagents = {folder: self.member(pinned, reads) for folder, pinned in roster.items()}
        return Team(self.member(version, reads), subagents)

    def member(self, version: Version, reads: Callable[[SkillPin], bool]) -> Member:
        content = version.content
        return Member(content.role, self._skills(version, reads), content.oddities)

    def _skills(self, version: Version, reads: Callable[[SkillPin], bool]) -> Skills:
        store = self.client.skills
        if version.stamp and version.stamp.first_versions:
            store.vouch(version.content.skills)
        pins = [pin for pin in version.content.skills if reads(pin)]
        skills = store.read(pins, self.listed_skills()) if pins else []
        named: dict[str, Files] = {}
        for pin, skill in zip(pins, skills, strict=True):
            if skill:
                named[skill.name + (f"-{pin.id}" if skill.name in named else "")] = skill.files
        return named


def no_skills(pin: SkillPin) -> bool:
    return False
