"""Skills. Each content is a skill of its own, so that no upload ever changes a live agent.

The service keeps no digest, so dago puts one in the label: `dago:KEY:NAME:DIGEST`.
"""

from __future__ import annotations

import hashlib
import io
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dago_cli.core.documents import Json
from dago_cli.core.errors import AuthError, NotFoundError, WorkspaceError
from dago_cli.core.files import UNREADABLE, Files, digest_json, normalised
from dago_cli.core.identity import Identity
from dago_cli.providers.claude.api import Api, age, reading, route
from dago_cli.providers.claude.duplicates import make_once
from dago_cli.providers.claude.team import Skills
from dago_cli.providers.claude.wire import LATEST, SkillPin
from dago_cli.system.tasks import each
from dago_cli.workspace.agents import Warn

MAX_BYTES = 30_000_000 - 1
_LABEL = re.compile(r"dago:\w+:([a-z0-9-]+):(\w+)")

SkillListing = Mapping[str, Json]  # the workspace's custom skills, by id


class Skill(NamedTuple):
    name: str
    files: Files


def project_key(identity: Identity) -> str:
    """The project's key in labels. It depends neither on the machine nor on the endpoint."""
    return digest_json([identity.deployment_id, identity.environment])[:20]


def content_digest(files: Files) -> str:
    return digest_json({path: hashlib.sha256(files[path]).hexdigest() for path in files})[:32]


def label(key: str, name: str, files: Files) -> str:
    return f"dago:{key}:{name}:{content_digest(files)}"


def is_dagos(skill: Json) -> bool:
    return _LABEL.fullmatch(skill["display_name"]) is not None


class SkillStore:
    """Lists, downloads and uploads skills. A version never changes, so each is read once."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._contents: dict[tuple[str, str], Files] = {}  # by name and digest
        self._downloads: dict[SkillPin, Skill] = {}
        self._first: dict[str, str] = {}  # each skill's first version

    def listing(self) -> SkillListing:
        listed = list(self._api.items("/skills", {"source": "custom", "limit": 1000}))
        with reading("a skill"):
            return {
                skill["id"]: {**skill, "display_name": skill["display_name"]} for skill in listed
            }

    def learn(self, skills: Skills) -> None:
        """Note a project's skills, which then need no download."""
        self._contents |= {(name, content_digest(files)): files for name, files in skills.items()}

    def vouch(self, pins: Iterable[SkillPin]) -> None:
        """Note that these pins are first versions, which hold what their labels say."""
        self._first |= dict(pins)

    def read(self, pins: Sequence[SkillPin], listed: SkillListing) -> list[Skill | None]:
        """The skill of each pin, or None for one that has been deleted."""
        unknown = [pin for pin in pins if self._first.get(pin.id) != pin.version]
        each(lambda pin: self._read(pin, listed), unknown)  # side by side; the answers are kept
        return [self._read(pin, listed) for pin in pins]

    def _read(self, pin: SkillPin, listed: SkillListing) -> Skill | None:
        skill = listed.get(pin.id)
        if skill is None:
            return None
        if pin.version == LATEST:
            pin = SkillPin(pin.id, skill["latest_version_id"])
        match = _LABEL.fullmatch(skill["display_name"])
        known = self._contents.get((match[1], match[2])) if match else None
        try:
            if match and known is not None and self._first_version(pin.id) == pin.version:
                return Skill(match[1], known)
            if pin not in self._downloads:
                self._downloads[pin] = self.download(pin)
        except NotFoundError:
            return None
        return self._downloads[pin]

    def provide(self, key: str, skill: Skill, listed: SkillListing, warn: Warn) -> SkillPin:
        """The pin of the project's skill with this content, which is uploaded if need be."""
        wanted = label(key, *skill)
        self.learn({skill.name: skill.files})

        def matches(listed: SkillListing) -> list[Json]:
            return [item for item in listed.values() if item["display_name"] == wanted]

        chosen = min(matches(listed), key=age, default=None) or make_once(
            f"the skill {skill.name}",
            create=lambda: self.upload(wanted, skill),
            find=lambda: matches(self.listing()),
            discard=lambda mine: self._api.delete(route("skills", mine["id"])),
            warn=warn,
        )
        return SkillPin(chosen["id"], self._first_version(chosen["id"]))

    def upload(self, wanted: str, skill: Skill) -> Json:
        parts = [("files[]", (f"{skill.name}/{path}", data)) for path, data in skill.files.items()]
        made = self._api.post("/skills", files=[("display_name", (None, wanted.encode())), *parts])
        with reading("a skill"):
            self._first[made["id"]] = made["latest_version_id"]
        return made

    def _versions(self, skill_id: str) -> list[Json]:
        return list(self._api.items(route("skills", skill_id, "versions")))

    def _first_version(self, skill_id: str) -> str:
        if skill_id not in self._first:
            versions = self._versions(skill_id)
            with reading("a skill's versions"):
                self._first[skill_id] = min(versions, key=age)["id"]
        return self._first[skill_id]

    def download(self, pin: SkillPin) -> Skill:
        try:
            return _unpacked(
                self._api.download(route("skills", pin.id, "versions", pin.version, "content"))
            )
        except WorkspaceError as error:
            if not (isinstance(error, AuthError) or error.status == 400):
                raise
        names = {version.get("id"): version.get("name") for version in self._versions(pin.id)}
        return Skill(str(names.get(pin.version)), {"SKILL.md": UNREADABLE + pin.version.encode()})


def _unpacked(content: bytes) -> Skill:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            if sum(entry.file_size for entry in entries) > MAX_BYTES:
                raise ValueError("it is larger than a skill may be")
            (name,) = {entry.filename.partition("/")[0] for entry in entries}
            files = {e.filename.partition("/")[2]: normalised(archive.read(e)) for e in entries}
    except (zipfile.BadZipFile, ValueError) as error:
        raise WorkspaceError(f"The service sent a skill that dago cannot read: {error}.") from error
    return Skill(name, files)
