"""How this dago was installed, and whether an update runs in its place."""

from __future__ import annotations

import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal

from dago_cli import pointer
from dago_cli.version import __version__

DISTRIBUTION = "dago-cli"

Method = Literal["pip", "pipx", "uv tool", "editable", "source"]


@dataclass(frozen=True)
class Install:
    """An installed dago.

    `version` is running. `outer_version` is what pip, pipx or uv put in the folder `package`.

    They differ once `dago update --apply` has activated a release, which lives in `store`.
    """

    version: str
    outer_version: str
    method: Method
    package: Path
    store: Path

    @property
    def editable(self) -> bool:
        """Whether dago runs from a checkout, which an update must leave alone."""
        return self.method in ("editable", "source")

    @property
    def by_uv(self) -> bool:
        """Whether uv made the outer install, as `uv tool`, as `uv pip` or on behalf of pipx."""
        found = find_distribution(DISTRIBUTION, self.package.parent)
        return found is not None and (found.read_text("INSTALLER") or "").strip() == "uv"


def describe_install() -> Install:
    package, outer_version = pointer.this_package(), __version__
    store = pointer.store_of(package)
    around = str(Path(sys.prefix).parent)
    with suppress(ValueError):
        # An update's environment lies beside the pointer that leads to it.
        if Path(package).is_relative_to(Path(sys.prefix).resolve()) and (
            found := pointer.read_pointer(around)
        ):
            package, outer_version, store = found.package, found.installed, around
    return Install(__version__, outer_version, _method(Path(package)), Path(package), Path(store))


def find_distribution(name: str, site: Path) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name, path=[str(site)])), None)


def _method(package: Path) -> Method:
    site = package.parent
    if find_distribution(DISTRIBUTION, site) is None:
        links = (d.read_text("direct_url.json") for d in metadata.distributions(name=DISTRIBUTION))
        return "editable" if any('"editable"' in (link or "") for link in links) else "source"
    for prefix in site.parents[:3]:
        if (prefix / "pipx_metadata.json").is_file():
            return "pipx"
        if (prefix / "uv-receipt.toml").is_file():
            return "uv tool"
    return "pip"
