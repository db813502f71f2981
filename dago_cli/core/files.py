"""Which of an agent's files dago owns, and when two versions of one mean the same."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, ValuesView
from typing import Any, NamedTuple

from dago_cli.core.subagents import parse_subagent, subagent_name
from dago_cli.core.tools import canonical_tools, is_tools_file

Files = Mapping[str, bytes]
FileChanges = Mapping[str, bytes | None]  # None removes the file

# Starts the content of a file that exists, but that the service would not hand over.
UNREADABLE = b"\0dago could not read "

MAX_AGENT_BYTES = 25 * 1024 * 1024


class FileId(NamedTuple):
    """What names one version of a file: the hash of its bytes, and the `digest` of its meaning."""

    sha256: str
    digest: str

    @classmethod
    def of(cls, path: str, content: bytes) -> FileId:
        return cls(plain_digest(content), digest(path, content))


class StoredFiles(Mapping[str, bytes]):
    """Files whose paths and digests are known, and whose contents are fetched when first read.

    `fetch` gives contents by their SHA-256. `known` keeps them, and may be shared.
    """

    def __init__(
        self,
        ids: Mapping[str, FileId],
        fetch: Callable[[list[str]], Mapping[str, bytes]],
        known: dict[str, bytes] | None = None,
    ) -> None:
        self.ids, self._fetch = ids, fetch
        self._known = {} if known is None else known

    def only(self, paths: Iterable[str]) -> StoredFiles:
        return StoredFiles({path: self.ids[path] for path in paths}, self._fetch, self._known)

    def read_all(self) -> dict[str, bytes]:
        if missing := {file.sha256 for file in self.ids.values() if file.sha256 not in self._known}:
            self._known.update(self._fetch(sorted(missing)))
        return {path: self._known[file.sha256] for path, file in self.ids.items()}

    def __getitem__(self, path: str) -> bytes:
        return self.only([path]).read_all()[path]

    def __contains__(self, path: object) -> bool:
        return path in self.ids

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    def items(self) -> ItemsView[str, bytes]:
        return self.read_all().items()

    def values(self) -> ValuesView[bytes]:
        return self.read_all().values()


def select_files(files: Files, paths: Iterable[str]) -> Files:
    """Those of the paths that exist. Stored files stay unread."""
    present = [path for path in paths if path in files]
    if isinstance(files, StoredFiles):
        return files.only(present)
    return {path: files[path] for path in present}


def read_files(files: Files, paths: Iterable[str]) -> dict[str, bytes]:
    """Those of the paths that exist, with their contents. Stored files are fetched together."""
    return dict(select_files(files, paths).items())


def role_files(files: Files) -> Files:
    """The files that say which subagents, models and tools an agent has."""
    return select_files(files, (p for p in files if is_tools_file(p) or subagent_name(p)))


def is_managed(path: str) -> bool:
    is_own = path in ("AGENTS.md", "tools.json", "requirements.txt")
    return is_own or path.startswith(("skills/", "subagents/"))


def as_text(content: bytes) -> str | None:
    """The content as text, or None if it is binary."""
    if b"\0" in content:
        return None
    try:
        return content.decode()
    except UnicodeDecodeError:
        return None


def normalised(content: bytes) -> bytes:
    """Text without a BOM and with LF line ends, so that all checkouts agree. Binary as it is."""
    # A PDF can be all ASCII, yet its byte offsets must not move.
    if as_text(content) is None or content.startswith(b"%PDF-"):
        return content
    content = content.removeprefix(b"\xef\xbb\xbf")
    return re.sub(rb"\r+\n", b"\n", content) if b"\r" in content else content


def digest(path: str, content: bytes) -> str:
    """A hash of what the file means: the server's own formatting does not change it.

    Manifests store these hashes, so a change here needs a new manifest version.
    """
    content = normalised(content)
    if is_tools_file(path) and (tools := canonical_tools(content)) is not None:
        return digest_json(tools)
    if subagent_name(path) and (text := as_text(content)) is not None:
        subagent = parse_subagent(text)
        parts = [subagent.description.strip(), subagent.model, subagent.prompt.strip()]
        settings = subagent.model_settings.as_json()
        return digest_json([*parts, settings] if settings else parts)
    return plain_digest(content)


def plain_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest_json(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
