"""dago-manifest.json: dago's record of what it deployed, kept on the agent itself."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

from dago_cli.core.agent import Snapshot
from dago_cli.core.errors import DagoError
from dago_cli.core.fields import Settings

PATH = "dago-manifest.json"
VERSION = 1
KEPT_DEPLOYS = 10

Kind = Literal["deploy", "rollback", "adopt"]
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Deploy:
    id: str
    kind: str
    time: datetime
    by: str | None = None
    git_commit: str | None = None
    git_dirty: bool = False
    path: str | None = None  # of the project, in its repository
    content: str  # digest of all that was deployed
    settings: Settings
    changed_settings: tuple[str, ...] = ()
    changed_files: int = 0
    replaced_commit: str | None = None
    replaced_revision: str | None = None
    restores: str | None = None  # for a rollback: the deploy that it brought back,
    undoes: str | None = None  # and the content that it took away
    finished: bool = True  # False: the agent never held all of it


@dataclass(frozen=True)
class Before:
    """The settings that a deploy was about to replace, and the stamp that they carried."""

    stamp: str | None
    settings: Settings


@dataclass(frozen=True, kw_only=True)
class Manifest:
    deployment_id: str
    environment: str | None
    files: Mapping[str, str]  # path: digest
    stamp: str | None  # what the agent's extras carry once the settings have been written
    before: Before | None = None
    unmerged: tuple[str, ...] = ()  # files and settings recorded here that no project has seen
    deploys: tuple[Deploy, ...]  # newest first, never empty

    @property
    def latest(self) -> Deploy:
        return self.deploys[0]

    def deploy(self, deploy_id: object) -> Deploy | None:
        return next((deploy for deploy in self.deploys if deploy.id == deploy_id), None)

    def encode(self) -> bytes:
        document = {"schema_version": VERSION, **asdict(self)}
        return (json.dumps(document, indent=1, default=datetime.isoformat) + "\n").encode()


def read_manifest(tree: Snapshot) -> Manifest | None:
    """None if the agent has no manifest, or one that is damaged."""
    try:
        document = _typed(json.loads(tree.files[PATH]), dict)
        version = _typed(document["schema_version"], int)
        if version > VERSION:
            raise DagoError(
                f"A newer dago deployed this agent: its {PATH} has version {version}.",
                hint="Update dago.",
                code="newer_format",
            )
        return _manifest(document)
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
        return None


def _manifest(document: dict[str, Any]) -> Manifest:
    before = document.get("before")
    deploys = tuple(_deploy(_typed(entry, dict)) for entry in document["deploys"])
    if not deploys:
        raise ValueError("no deploys")
    return Manifest(
        deployment_id=_typed(document["deployment_id"], str),
        environment=_optional(document, "environment"),
        files={path: _typed(value, str) for path, value in _typed(document["files"], dict).items()},
        stamp=_optional(document, "stamp"),
        before=Before(before["stamp"], _typed(before["settings"], dict)) if before else None,
        unmerged=tuple(map(str, document.get("unmerged", ()))),
        deploys=deploys,
    )


def _deploy(entry: dict[str, Any]) -> Deploy:
    return Deploy(
        id=_typed(entry["id"], str),
        kind=_typed(entry["kind"], str),
        time=datetime.fromisoformat(entry["time"]).astimezone(UTC),
        by=_optional(entry, "by"),
        git_commit=_optional(entry, "git_commit"),
        git_dirty=bool(entry.get("git_dirty")),
        path=_optional(entry, "path"),
        content=_typed(entry["content"], str),
        settings=_typed(entry["settings"], dict),
        changed_settings=tuple(map(str, entry.get("changed_settings", ()))),
        changed_files=_typed(entry.get("changed_files", 0), int),
        replaced_commit=_optional(entry, "replaced_commit"),
        replaced_revision=_optional(entry, "replaced_revision"),
        restores=_optional(entry, "restores"),
        undoes=_optional(entry, "undoes"),
        finished=bool(entry.get("finished", True)),
    )


def _optional(document: dict[str, Any], key: str) -> str | None:
    return None if document.get(key) is None else _typed(document[key], str)


def _typed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}")
    return value
