"""What a wheel says about itself."""

from __future__ import annotations

import io
import platform
import re
import zipfile
import zlib
from dataclasses import dataclass
from email.parser import HeaderParser

from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, parse_tag, sys_tags
from packaging.utils import canonicalize_name
from packaging.version import Version

from dago_cli.core.errors import DagoError

_MAX_METADATA_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Wheel:
    name: str
    version: Version
    python: SpecifierSet
    tags: frozenset[Tag]
    content: bytes


def read_wheel(content: bytes) -> Wheel:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            metadata, layout = (
                HeaderParser().parsestr(_info_file(archive, name)) for name in ("METADATA", "WHEEL")
            )
        return Wheel(
            name=canonicalize_name(metadata.get("Name", ""), validate=True),
            version=Version(metadata.get("Version", "")),
            python=SpecifierSet(metadata.get("Requires-Python", "")),
            tags=frozenset(tag for line in layout.get_all("Tag", []) for tag in parse_tag(line)),
            content=content,
        )
    except (ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as cause:
        raise DagoError(f"The release's wheel cannot be read: {cause}", code="bad_wheel") from cause


def check_wheel(wheel: Wheel, distribution: str, version: Version) -> None:
    if wheel.name != canonicalize_name(distribution):
        raise DagoError(
            f"The wheel's own name is {wheel.name}, but {distribution} was signed.",
            code="wrong_name",
        )
    if wheel.version != version:
        raise DagoError(
            f"The wheel's own version is {wheel.version}, but {version} was signed.",
            code="wrong_version",
        )
    python = platform.python_version().rstrip("+")
    if not wheel.python.contains(python, prereleases=True):
        need = f"Python {wheel.python}"
    elif wheel.tags.isdisjoint(sys_tags()):
        need = f"another Python or system ({', '.join(sorted(map(str, wheel.tags)))})"
    else:
        return
    raise DagoError(
        f"dago {version} needs {need}, and this install runs on Python {python}.",
        hint="Install dago again with a Python that fits.",
        code="wrong_python",
    )


def file_name(wheel: Wheel) -> str:
    """The name that an installer expects. It is not taken from the URL, which could be anything."""
    tag = next(tag for tag in sys_tags() if tag in wheel.tags)
    return f"{wheel.name.replace('-', '_')}-{wheel.version}-{tag}.whl"


def _info_file(archive: zipfile.ZipFile, name: str) -> str:
    found = [path for path in archive.namelist() if re.fullmatch(rf"[^/]+\.dist-info/{name}", path)]
    if len(found) != 1:
        raise ValueError(f"it has {len(found)} {name} files")
    with archive.open(found[0]) as file:
        return file.read(_MAX_METADATA_BYTES).decode(errors="replace")
