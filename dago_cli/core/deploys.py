"""The log of deploys that dago keeps with an agent."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from dago_cli.core.fields import Settings
from dago_cli.core.rollouts import Rollout

# What `deploy --verify` records. A deploy with none of these was not asked to pass anything.
UNVERIFIED, PASSED, FAILED = "unverified", "passed", "failed"


@dataclass(frozen=True, kw_only=True)
class Deploy:
    """One entry of the log: who deployed what, and how it ended."""

    id: str
    kind: str  # deploy, rollback or adopt
    time: datetime
    by: str | None = None
    git_commit: str | None = None
    git_dirty: bool = False
    git_time: int = 0  # of that commit, in Unix seconds
    machine: str | None = None  # the one that deployed that commit
    path: str | None = None  # of the project, in its repository
    content: str  # digest of all that was deployed
    settings: Settings
    changed_settings: tuple[str, ...] = ()
    changed_files: int = 0
    replaced_commit: str | None = None
    replaced_revision: str | None = None
    restores: str | None = None  # for a rollback: the deploy that it brought back
    undoes: str | None = None  # the content that it took away
    undone_parts: tuple[str, ...] = ()  # `part_digest` of the values that it replaced
    failed_deploy: str | None = None  # the deploy whose failed checks caused it
    finished: bool = True  # False: the agent never held all of it
    verification: str | None = None
    checks_run: int = 0
    source: str | None = None  # digest of the content before overlays and URL mapping
    reason: str | None = None  # what was given with --break-glass
    replacing: tuple[str, ...] = ()  # short digests of live schedules that it has yet to replace


DEFAULTS = {field.name: field.default for field in fields(Deploy)}


def read_deploy(entry: Mapping[str, Any]) -> Deploy:
    """A deploy from a stored entry, which may omit defaults. A bad field raises TypeError."""
    given = {key: entry[key] for key in DEFAULTS if entry.get(key) is not None}
    for key, value in given.items():
        usual = {} if key == "settings" else DEFAULTS[key]
        if isinstance(usual, tuple):
            given[key] = tuple(map(str, value))
        elif not isinstance(value, type(usual) if isinstance(usual, int | dict) else str):
            raise TypeError(key)
    given["time"] = datetime.fromisoformat(given["time"]).astimezone(UTC)
    return Deploy(**given)


class HistoryEntry(NamedTuple):
    """A deploy, or else an outside edit. `revision` is None where the service has none for it."""

    time: datetime | None
    deploy: Deploy | None = None
    revision: str | None = None
    by: str | None = None
    key: str | None = None  # its name, as dago's own server saw it; `by` is the client's word
    files: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    rollout: Rollout | None = None  # for a canary, or a candidate that failed its checks

    @property
    def was_live(self) -> bool:
        return self.rollout is None or self.rollout.state == "promoted"

    @classmethod
    def of(
        cls, deploy: Deploy, revision: str | None = None, files: tuple[str, ...] = ()
    ) -> HistoryEntry:
        return cls(
            deploy=deploy,
            revision=revision,
            time=deploy.time,
            by=deploy.by,
            files=files,
            settings=deploy.changed_settings,
        )


class Commit(NamedTuple):
    """One version of an agent's files, where a service keeps those."""

    hash: str
    parent: str | None
    created_at: datetime | None
    author: str | None
    key: str | None = None  # as in HistoryEntry


def from_live(deploys: Sequence[Deploy]) -> Sequence[Deploy]:
    """The log from the deploy whose content is live. A rollback stands for the one it restored.

    Where that one has left the log, the result starts with the rollback.
    """
    # The older ones may cost a request, so they are looked at only after a rollback.
    for position, older in enumerate(deploys[1:] if deploys and deploys[0].restores else (), 1):
        if older.id == deploys[0].restores:
            return from_live(deploys[position:])
    return deploys


def with_failures(deploys: Iterable[Deploy]) -> Iterator[Deploy]:
    """A log, newest first, in which each deploy that was undone for failing its checks says so.

    Only the rollback records that, because a write to record it first would delay the rollback.
    """
    failed = set()
    for deploy in deploys:
        failed.add(deploy.failed_deploy)
        yield replace(deploy, verification=FAILED) if deploy.id in failed else deploy


def earlier_deploys(deploys: Sequence[Deploy]) -> list[Deploy]:
    """The deploys that a rollback can go back to, the nearest first."""
    log = from_live([*with_failures(deploys)])
    if not log or log[0].restores:
        return []
    # An adoption that restores a deploy only repeats its record, and has no files of its own.
    older = (d for d in log[1:] if not (d.kind == "adopt" and d.restores))
    sound = (d for d in older if d.finished and d.verification != FAILED)
    return [d for d in sound if d.content != deploys[0].content]


def is_named(full: str | None, text: str) -> bool:
    """Whether the text is this id or hash, or at least its first four characters."""
    return full == text or (len(text) >= 4 and (full or "").startswith(text))
