"""The requirements.txt files that give a sandbox its Python packages."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from dago_cli.core.files import Files

FILE = "requirements.txt"
RULE = "List only names and versions, such as `pandas==2.3.1`. The operator chooses the index."

_PLACES = re.compile(r"((subagents/[^/]+/)?skills/[^/]+/)?requirements\.txt")
_LONGEST_LINE = 500


class Line(NamedTuple):
    """A line that says something. `package` is None if it is not a name with versions."""

    path: str
    number: int
    package: str | None
    has_hashes: bool


def is_requirements_file(path: str) -> bool:
    return _PLACES.fullmatch(path) is not None


def read_requirements(files: Files) -> Iterator[Line]:
    """The lines of the file beside agent.json, and of each skill's."""
    for path in sorted(filter(is_requirements_file, files)):
        content = files[path]
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
        for number, said in _statements(text):
            yield Line(path, number, _package(said), "--hash" in said)


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """What each line says, with its number. A backslash at its end joins the next line to it."""
    parts: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        part = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].rstrip()
        parts.append(part.removesuffix("\\"))
        if not part.endswith("\\"):
            if said := "".join(parts).strip():
                yield number - len(parts) + 1, said
            parts.clear()


def packages_of(files: Files) -> tuple[str, ...]:
    """All that the files ask for, in one spelling and order."""
    return tuple(sorted({line.package for line in read_requirements(files) if line.package}))


def _package(text: str) -> str | None:
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    if len(text) > _LONGEST_LINE or "===" in text or not text.replace("\t", " ").isprintable():
        return None
    try:
        wanted = Requirement(text)
    except (InvalidRequirement, RecursionError):
        return None
    # pip takes a name that ends like an archive for a path.
    if wanted.url or re.search(r"(?i)\.(whl|zip|tar|t?gz|t?bz2?|t?xz|t?lz|lzma)$", wanted.name):
        return None
    wanted.name = canonicalize_name(wanted.name)
    return str(wanted)
