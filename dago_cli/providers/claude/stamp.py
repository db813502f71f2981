"""dago's records in an agent's metadata: the stamp of one write, and the deployed schedules.

An outside edit inherits the metadata. So a stamp names its version and the digest of its
content, and vouches only for a version that matches both.
"""

from __future__ import annotations

import base64
import json
import re
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from dago_cli.core.deploys import DEFAULTS, Deploy, read_deploy
from dago_cli.core.errors import DagoError
from dago_cli.core.fields import EXTRAS, MARKERS, REPOSITORY, Settings
from dago_cli.core.files import digest_json
from dago_cli.core.schedules import Schedule
from dago_cli.manifest.schedule_record import decode_schedules, encode_schedules
from dago_cli.system.versioned import DamagedError, versioned

VERSION = 1
KEYS = ("dago_deploy", "dago_deploy_2", "dago_deploy_3")
PARENT = "dago_parent"  # on a subagent: KEY:FOLDER
SCHEDULES = "dago_schedules_"  # and a number
MAX_COST, _MAX_COST_SETTING = "dago_max_cost", "limits.max_cost"  # stored as one of the `extras`
_OWN = {*KEYS, *(marker.removeprefix(EXTRAS) for marker in MARKERS - {REPOSITORY})}
ROOM = 16 - len(_OWN)  # for a project's `extras` and the record of its schedules

VALUE_LENGTH = 512
_ALL = "*"


@dataclass(frozen=True, kw_only=True)
class Stamp:
    """dago's record of one write, in the metadata of the version that it made."""

    deploy: Deploy  # without its settings, which the version holds
    version: int
    digest: str
    owned: tuple[str, ...] = ()  # `short_hash` of each metadata key that the project set
    describes: bool = False  # the project set the description, which is otherwise left to others
    repository: str | None = None
    unmerged: str = ""  # see `hash_names`
    first_versions: bool = False  # each skill that it pins holds what its label says
    gates_commands: bool = False  # dago took a shell that asks for a gate on `execute`
    parent_version: int = 0  # on a subagent: the version of its parent that was to follow

    def is_unmerged(self, name: str) -> bool:
        return self.unmerged == _ALL or short_hash(name) in self.unmerged.split()

    def metadata(self) -> dict[str, str | None]:
        """The stamp as metadata entries.

        What does not fit is cut, the least useful first. No digest is longer than 64.
        """
        brief = replace(self, deploy=replace(self.deploy, changed_settings=(), undone_parts=()))
        barest = replace(brief, unmerged=self.unmerged and _ALL)
        choices = [(self, 200), (brief, 200), (barest, 200), (barest, 120), (barest, 64)]
        texts = (stamp._text(longest) for stamp, longest in choices)
        text = next((text for text in texts if len(text) <= VALUE_LENGTH * len(KEYS)), None)
        if text is None:
            raise DagoError(
                "dago's record of this deploy does not fit in the agent's metadata.",
                hint="Change fewer schedules at once, or shorten `repository` in dago.toml.",
            )
        return {key: text[n * VALUE_LENGTH :][:VALUE_LENGTH] or None for n, key in enumerate(KEYS)}

    def _text(self, longest: int) -> str:
        entry = {
            key: value[:longest] if isinstance(value, str) else value
            for key, value in vars(self.deploy).items()
            if key != "settings" and value != DEFAULTS[key]
        }
        rest = {key: value for key, value in vars(self).items() if value}
        document = {"v": VERSION, **rest, "deploy": entry}
        return json.dumps(
            document, separators=(",", ":"), ensure_ascii=False, default=datetime.isoformat
        )


def read_stamp(metadata: Mapping[str, str]) -> Stamp | None:
    """The stamp in this metadata, or None if it is missing or damaged."""
    text = "".join(metadata.get(key, "") for key in KEYS).encode(errors="replace")
    try:
        with versioned(text, VERSION, name="the agent's stamp", key="v") as document:
            return Stamp(
                deploy=read_deploy({**document["deploy"], "settings": {}}),
                version=int(document["version"]),
                digest=str(document["digest"]),
                owned=tuple(document.get("owned", ())),
                describes=document.get("describes") is True,
                repository=str(document.get("repository", "")) or None,
                unmerged=str(document.get("unmerged", "")),
                first_versions=document.get("first_versions") is True,
                gates_commands=document.get("gates_commands") is True,
                parent_version=int(document.get("parent_version", 0)),
            )
    except DamagedError:
        return None


def is_reserved(key: str) -> bool:
    return key in _OWN or key == PARENT or key.startswith(SCHEDULES)


def short_hash(key: str) -> str:
    return digest_json(key)[:6]


def hash_names(names: Collection[str]) -> str:
    """Short hashes of the names or, if there are too many, a sign that stands for all names.

    A pull then asks more often, and loses nothing.
    """
    return " ".join(map(short_hash, names)) if len(names) <= 24 else _ALL


def extras_in(settings: Settings) -> dict[str, Any]:
    """The metadata that holds these settings."""
    extras = {key.removeprefix(EXTRAS): v for key, v in settings.items() if key.startswith(EXTRAS)}
    if _MAX_COST_SETTING in settings:
        extras[MAX_COST] = json.dumps(settings[_MAX_COST_SETTING])
    return extras


def as_settings(metadata: Mapping[str, str]) -> dict[str, Any]:
    settings: dict[str, Any] = {EXTRAS + k: v for k, v in metadata.items() if k != MAX_COST}
    if (max_cost := read_max_cost(metadata)) is not None:
        settings[_MAX_COST_SETTING] = max_cost
    return settings


def read_max_cost(metadata: Mapping[str, str]) -> float | None:
    """In US dollars. None also if an outside edit has left no number there."""
    text = metadata.get(MAX_COST, "")
    return (
        json.loads(text) if re.fullmatch(r"(0|[1-9][0-9]*)(\.[0-9]+)?(e-[0-9]+)?", text) else None
    )


def write_schedules(schedules: Sequence[Schedule]) -> dict[str, str]:
    """The record of schedules, compressed and split into metadata entries."""
    if not schedules:
        return {}
    text = base64.b64encode(zlib.compress(encode_schedules(schedules), 9)).decode()
    starts = range(0, len(text), VALUE_LENGTH)
    return {f"{SCHEDULES}{n}": text[at : at + VALUE_LENGTH] for n, at in enumerate(starts, 1)}


def schedule_entries(metadata: Mapping[str, str]) -> dict[str, str]:
    return {key: metadata[key] for key in sorted(metadata) if key.startswith(SCHEDULES)}


def read_schedules(metadata: Mapping[str, str]) -> tuple[Schedule, ...]:
    """The recorded schedules. A damaged record holds none."""
    text = "".join(schedule_entries(metadata).values())
    try:
        return decode_schedules(zlib.decompress(base64.b64decode(text))) if text else ()
    except (zlib.error, ValueError):
        return ()
