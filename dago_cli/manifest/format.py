"""dago-manifest.json: dago's record of what it deployed, kept on the agent itself."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any, TypeVar

from dago_cli.core.deploys import Deploy, read_deploy
from dago_cli.core.fields import Settings
from dago_cli.manifest.trees import SCHEDULES_PATH, Snapshot
from dago_cli.system.versioned import DamagedError, versioned

PATH = "dago-manifest.json"
RECORDS = (PATH, SCHEDULES_PATH)
VERSION = 1
KEPT_DEPLOYS = 10

T = TypeVar("T")


@dataclass(frozen=True)
class ReplacedSettings:
    """The settings that a deploy was about to replace, and the stamp that they carried."""

    stamp: str | None
    settings: Settings


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """Whose agent this is, the digests of the files that dago wrote, and the latest deploys."""

    deployment_id: str
    environment: str | None
    files: Mapping[str, str]  # path: digest
    stamp: str | None  # what the agent's extras carry once the settings have been written
    before: ReplacedSettings | None = None
    unmerged: tuple[str, ...] = ()  # files and settings recorded here that no project has seen
    deploys: tuple[Deploy, ...]  # newest first, never empty
    nonce: str | None = None  # of the request that created the agent
    repository: str | None = None

    @property
    def latest(self) -> Deploy:
        return self.deploys[0]

    def deploy(self, deploy_id: object) -> Deploy | None:
        return next((deploy for deploy in self.deploys if deploy.id == deploy_id), None)

    def with_latest(self, deploy: Deploy) -> Manifest:
        return replace(self, deploys=(deploy, *self.deploys[1:]))

    def encode(self) -> bytes:
        document = {"schema_version": VERSION, **asdict(self)}
        return (json.dumps(document, indent=1, default=datetime.isoformat) + "\n").encode()


def read_manifest(tree: Snapshot) -> Manifest | None:
    """The agent's manifest, or None if it is missing or damaged."""
    if PATH in tree.files:
        name = f"this agent's {PATH}"
        with suppress(DamagedError), versioned(tree.files[PATH], VERSION, name=name) as document:
            return _manifest(document)
    return None


def _manifest(document: dict[str, Any]) -> Manifest:
    before = document.get("before")
    deploys = tuple(map(read_deploy, document["deploys"]))
    if not deploys:
        raise ValueError("no deploys")
    return Manifest(
        deployment_id=_typed(document["deployment_id"], str),
        environment=_optional(document, "environment"),
        files={path: _typed(value, str) for path, value in _typed(document["files"], dict).items()},
        stamp=_optional(document, "stamp"),
        before=ReplacedSettings(before["stamp"], _typed(before["settings"], dict))
        if before
        else None,
        unmerged=tuple(map(str, document.get("unmerged", ()))),
        deploys=deploys,
        nonce=_optional(document, "nonce"),
        repository=_optional(document, "repository"),
    )


def _optional(document: dict[str, Any], key: str) -> str | None:
    return None if document.get(key) is None else _typed(document[key], str)


def _typed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}")
    return value
