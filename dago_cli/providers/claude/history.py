"""The `History` protocol on Claude, where a revision is the number of a version."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain, islice, pairwise

from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.change import EarlierVersion
from dago_cli.core.deploys import Deploy, HistoryEntry
from dago_cli.core.errors import NoHistoryError
from dago_cli.core.schedules import FILE as SCHEDULES_FILE
from dago_cli.providers.claude.api import moment
from dago_cli.providers.claude.client import Client
from dago_cli.providers.claude.inventory import Inventory
from dago_cli.providers.claude.stamp import read_schedules
from dago_cli.providers.claude.team import files_of, oddities_of
from dago_cli.providers.claude.view import AgentView, log_of, owned_settings, summarise
from dago_cli.providers.claude.wire import AgentPin, SkillPin, Version
from dago_cli.providers.claude.write import require_skills


class ClaudeHistory:
    def __init__(self, client: Client) -> None:
        self._versions = client.versions

    def entries(self, agent: Observed, *, limit: int | None = None) -> list[HistoryEntry]:
        return list(islice(self._entries(AgentView.of(agent)), limit))

    def of_deploy(self, agent: Observed, deploy: Deploy) -> EarlierVersion:
        view = AgentView.of(agent)
        for version in self._versions.back_from(view.head):
            if version.stamp and version.stamp.deploy.id == deploy.id:
                return _earlier(view.inventory, version, deploy)
        raise NoHistoryError(f"The agent has no version from the deploy {deploy.id}.")

    def at(self, agent: Observed, revision: str) -> EarlierVersion | None:
        view = AgentView.of(agent)
        if revision not in map(str, range(1, view.head.number + 1)):
            return None
        version = self._versions.at(AgentPin(agent.id, int(revision)))
        made_by = version.stamp.deploy.id if version.stamp else None
        log = log_of(self._versions.back_from(view.head)) if made_by else ()
        return _earlier(view.inventory, version, next((d for d in log if d.id == made_by), None))

    def _entries(self, view: AgentView) -> Iterator[HistoryEntry]:
        log = log_of(self._versions.back_from(view.head))
        for version, older in pairwise(chain(self._versions.back_from(view.head), [None])):
            assert version is not None
            earlier_id = older.carried.deploy.id if older and older.carried else None
            if version.stamp and version.stamp.deploy.id == earlier_id:
                continue  # it only records how the deploy's checks ended
            settings, files = _differences(view.inventory, version, older)
            if version.stamp:
                deploy = next(d for d in log if d.id == version.stamp.deploy.id)
                yield HistoryEntry.of(deploy, str(version.number), files)
            elif settings or files:
                yield HistoryEntry(
                    revision=str(version.number),
                    time=moment(version.raw["updated_at"]),
                    files=files,
                    settings=settings,
                )


def _earlier(inventory: Inventory, version: Version, deploy: Deploy | None) -> EarlierVersion:
    require_skills(inventory, version)
    team, revision = inventory.team(version), str(version.number)
    settings = {**owned_settings(version), **oddities_of(team)}
    schedules = read_schedules(version.metadata)
    spec = AgentSpec(settings, files_of(team), schedules=schedules, revision=revision)
    return EarlierVersion(spec, deploy, revision)


def _differences(
    inventory: Inventory, version: Version, older: Version | None
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The settings and the files that differ. A skill that both pin is not read."""

    def pins(of: Version) -> set[tuple[str, SkillPin]]:
        members = {"": of, **inventory.roster(of)}
        return {(folder, pin) for folder, each in members.items() for pin in each.content.skills}

    moved = {pin for _, pin in pins(version) ^ (pins(older) if older else set())}

    def view(of: Version | None) -> tuple[dict[str, object], dict[str, object]]:
        if of is None:
            return {}, {}
        team = inventory.team(of, reads=moved.__contains__)
        files: dict[str, object] = {**files_of(team)}
        if schedules := read_schedules(of.metadata):
            files[SCHEDULES_FILE] = schedules
        return {**summarise(of).settings, **oddities_of(team)}, files

    (settings, files), (old_settings, old_files) = view(version), view(older)
    return _changed(settings, old_settings), _changed(files, old_files)


def _changed(new: Mapping[str, object], old: Mapping[str, object]) -> tuple[str, ...]:
    return tuple(key for key in sorted({*new, *old}) if new.get(key) != old.get(key))
