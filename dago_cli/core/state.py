"""Reducing the project, the agent and the last deploy to digests that can be compared."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from dago_cli.core import fields
from dago_cli.core.fields import Settings
from dago_cli.core.files import Files, StoredFiles, digest, digest_json, normalised, plain_digest
from dago_cli.core.tools import is_tools_file

_PROMPT = "AGENTS.md"
_NO_TOOLS = digest("tools.json", b"{}")


@dataclass(frozen=True)
class State:
    """Digests by path and by setting. None, or no entry, is a file that is not there.

    A setting with an entry is one that dago looks after, even if it is cleared.
    """

    files: Mapping[str, str | None] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)

    def setting(self, key: str) -> str:
        return self.settings.get(key) or setting_digest({}, key)

    def __or__(self, newer: State) -> State:
        return State({**self.files, **newer.files}, {**self.settings, **newer.settings})


def setting_digest(settings: Settings, key: str) -> str:
    return digest_json(fields.effective(settings, key))


def setting_digests(settings: Settings, keys: Iterable[str]) -> dict[str, str]:
    return {key: setting_digest(settings, key) for key in keys}


def part_digest(name: str, value_digest: str | None) -> str:
    """A short digest of one file, setting or schedule with one value. None is a missing file."""
    return digest_json([name, value_digest])[:8]


def file_digests(files: Files) -> dict[str, str]:
    if isinstance(files, StoredFiles):
        return {path: files.ids[path].digest for path in sorted(files)}
    return {path: digest(path, files[path]) for path in sorted(files)}


def remote_digests(files: Files, base: State) -> dict[str, str | None]:
    """The agent's files, without what a server does by itself, which is nobody's edit.

    It may add or drop an empty tools.json, and end the prompt that it renders in its own way.
    """
    found: dict[str, str | None] = {**file_digests(files)}
    differing = [path for path in files if found[path] != base.files.get(path)]
    if _PROMPT in differing:
        prompt = files[_PROMPT]
        endings = (prompt + b"\n", prompt.removesuffix(b"\n"))
        if base.files.get(_PROMPT) in {digest(_PROMPT, ending) for ending in endings}:
            found[_PROMPT] = base.files[_PROMPT]
    for path in filter(is_tools_file, differing):
        # dago 0.1.0 recorded a tools.json with bare tool names by its bytes.
        if base.files.get(path) == plain_digest(normalised(files[path])):
            found[path] = base.files[path]
    for path in found.keys() | base.files.keys():
        if {found.get(path), base.files.get(path)} == {None, _NO_TOOLS}:
            found[path] = base.files.get(path)
    return found
