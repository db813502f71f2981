"""Agents as dago's own service gives and takes them. A file goes by the SHA-256 of its bytes."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from dago_cli.core.deploys import Deploy
from dago_cli.core.files import FileId, as_text, digest_json
from dago_cli.core.identity import Identity
from dago_cli.core.oauth import Login
from dago_cli.core.rollouts import Rollout
from dago_cli.core.schedules import LiveSchedule, Schedule

MAX_FILES_READ = 100  # in one request, whose URL names them
MAX_HEALTHS = 100  # likewise


@dataclass(frozen=True)
class FileList:
    """Each file's SHA-256 by its path. `digests` has those whose meaning has another digest."""

    sha256: dict[str, str]
    digests: dict[str, str]

    @classmethod
    def of(cls, ids: Mapping[str, FileId]) -> FileList:
        differing = {path: file.digest for path, file in ids.items() if file.digest != file.sha256}
        return cls({path: file.sha256 for path, file in ids.items()}, differing)

    def ids(self) -> dict[str, FileId]:
        return {path: FileId(sha, self.digests.get(path, sha)) for path, sha in self.sha256.items()}


def list_digest(ids: Mapping[str, FileId]) -> str:
    """One digest of a whole list of files, so that who has the same files need not be sent it."""
    return digest_json({path: file.sha256 for path, file in ids.items()})


def differences(old: Mapping[str, str], new: Mapping[str, str | None]) -> dict[str, str | None]:
    """What `patched` needs to make `new` of `old`."""
    return {key: new.get(key) for key in sorted({*old, *new}) if old.get(key) != new.get(key)}


def patched(old: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in sorted({**old, **changes}.items()) if value is not None}


@dataclass(frozen=True)
class Content:
    """The bytes of a file."""

    sha256: str
    content: str
    encoding: Literal["utf-8", "base64"] = "utf-8"

    @classmethod
    def of(cls, sha256: str, content: bytes) -> Content:
        if (text := as_text(content)) is not None:
            return cls(sha256, text)
        return cls(sha256, base64.b64encode(content).decode(), "base64")

    def decode(self) -> bytes:
        """Raises ValueError."""
        if self.encoding == "base64":
            return base64.b64decode(self.content, validate=True)
        return self.content.encode()


@dataclass(frozen=True)
class AgentMark:
    """Which project and environment an agent belongs to."""

    deployment_id: str | None
    environment: str | None
    key: str | None
    nonce: str | None
    listed: bool
    repository: str | None


@dataclass(frozen=True)
class Baseline:
    """Digests of what was last deployed. `files` has only those that differ from the live ones."""

    files: dict[str, str | None]
    settings: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Agent:
    """An agent, with all that a plan needs but the contents of its files.

    `revision` is the id that commands show. `commit` is new with each write, and `fingerprint`
    guards the next one. `files` is null in a list, and for a client that knows `files_digest`.
    """

    id: str
    revision: str
    commit: str
    fingerprint: str
    plan_fingerprint: str  # what a plan that is saved for a server holds of the agent
    settings: dict[str, Any]
    mark: AgentMark | None
    created_at: datetime | None
    updated_at: datetime | None
    archived_at: str | None
    files_digest: str
    files: FileList | None
    linked_skills: tuple[str, ...]
    baseline: Baseline | None
    deploys: tuple[Deploy, ...]
    unmerged: tuple[str, ...]
    notes: tuple[str, ...]
    deployed_schedules: tuple[Schedule, ...]
    schedules: tuple[LiveSchedule, ...]
    rollouts: tuple[Rollout, ...] = ()  # the one that runs, and the latest that were aborted


@dataclass(frozen=True, kw_only=True)
class DeployRecord:
    """What makes a write a deploy. `baseline` has the project's digests that the files lack."""

    identity: Identity
    deploy: Deploy
    baseline: dict[str, str | None] = field(default_factory=dict)
    unmerged: tuple[str, ...] = ()
    schedules: tuple[Schedule, ...] = ()
    nonce: str | None = None


@dataclass(frozen=True, kw_only=True)
class AgentWrite:
    """Changes of settings and files, where null removes one. With no `record` it is an edit.

    `files` gives each path's SHA-256, and `contents` the bytes that the service lacks.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str | None] = field(default_factory=dict)
    contents: tuple[Content, ...] = ()
    record: DeployRecord | None = None


@dataclass(frozen=True)
class Revision:
    """What an agent held at a commit. `deploy` is null for an edit."""

    commit: str | None
    deploy: Deploy | None
    settings: dict[str, Any]
    files: FileList
    schedules: tuple[Schedule, ...]


@dataclass(frozen=True)
class HistoryItem:
    """A deploy, or else an edit, with the names of what it changed."""

    time: datetime | None
    deploy: Deploy | None
    commit: str | None
    by: str | None
    key: str | None
    files: tuple[str, ...]
    settings: tuple[str, ...]
    rollout: Rollout | None = None


@dataclass(frozen=True)
class ServerCheck:
    """Whether one MCP server answers."""

    url: str
    ok: bool
    error: str | None
    login: Login | None = None


@dataclass(frozen=True)
class AgentHealth:
    """Whether an agent can run. `ok` is null if its MCP servers cannot be asked."""

    agent_id: str
    ok: bool | None
    servers: tuple[ServerCheck, ...] = ()
    problems: tuple[str, ...] = ()
    day_spent: bool = False  # it takes no more runs today, because of its `daily_cost`
