"""The hashed pins of a release, at the versions that the tests run with."""

from __future__ import annotations

import subprocess
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dago_cli.core.errors import DagoError
from dago_cli.selfupdate.requirements import PinnedPackage, parse_pins, render_pins

TESTED = "requirements/dev.txt"
RUNTIME = "release/requirements.txt"  # dago and its extras: the file that a release signs
TOOLS = "release/tools.txt"  # the build backend and pip

_HEADER = "# Written by `python -m release lock`.\n"


def release_requirements(source: Path) -> bytes:
    """The committed file, unless pyproject.toml has moved on without it."""
    content = (source / RUNTIME).read_bytes()
    pins = parse_pins(content)
    project = _pyproject(source)["project"]
    groups = [project["dependencies"], *project.get("optional-dependencies", {}).values()]
    for need in (Requirement(line) for group in groups for line in group):
        name = canonicalize_name(need.name)
        versions = (pin.version for pin in pins if pin.name == name)
        if name != project["name"] and not any(need.specifier.filter(versions)):
            raise DagoError(
                f"pyproject.toml needs {need}, and {RUNTIME} has no such version.",
                hint="Run:\n    python -m release lock",
            )
    return content


def lock(source: Path) -> None:
    """Rewrite RUNTIME and TOOLS. This asks the package index about every platform."""
    pyproject = _pyproject(source)
    python = pyproject["project"]["requires-python"].removeprefix(">=")
    groups = {"": _resolve(source, python, "pyproject.toml")}
    for extra in pyproject["project"].get("optional-dependencies", {}):
        groups[extra] = _resolve(source, python, "pyproject.toml", "--extra", extra)
    backend = "\n".join([*pyproject["build-system"]["requires"], "editables", "pip"])
    tools = _resolve(source, python, "-", listing=backend)
    for name, pins in ((RUNTIME, merge(groups)), (TOOLS, tools)):
        (source / name).write_text(_HEADER + render_pins(pins), "utf-8", newline="\n")


def merge(groups: Mapping[str, list[PinnedPackage]]) -> list[PinnedPackage]:
    """One list from the pins of each extra, "" being the base install."""
    uses: dict[tuple[str, str], dict[str, PinnedPackage]] = {}
    for extra, pins in groups.items():
        for pin in pins:
            uses.setdefault((pin.name, pin.version), {})[extra] = pin
    return [
        replace(next(iter(by_extra.values())), marker=_condition(by_extra))
        for _, by_extra in sorted(uses.items())
    ]


def _condition(by_extra: Mapping[str, PinnedPackage]) -> Marker | None:
    base = by_extra.get("")
    if base and base.marker is None:
        return None
    terms = [str(base.marker)] if base else []
    for extra, pin in by_extra.items():
        if base is None or pin.marker != base.marker:
            terms.append((f"({pin.marker}) and " if pin.marker else "") + f"extra == '{extra}'")
    return Marker(" or ".join(terms))


def _resolve(source: Path, python: str, *inputs: str, listing: str = "") -> list[PinnedPackage]:
    command = [sys.executable, "-m", "uv", "pip", "compile", *inputs, "--constraints", TESTED]
    command += ["--universal", "--python-version", python, "--generate-hashes"]
    done = subprocess.run(command, cwd=source, input=listing.encode(), capture_output=True)
    if done.returncode != 0:
        reason = done.stderr.decode(errors="replace").strip()
        raise DagoError(f"uv could not resolve the dependencies:\n{reason}")
    return list(parse_pins(done.stdout))


def _pyproject(source: Path) -> dict[str, Any]:
    return tomllib.loads((source / "pyproject.toml").read_text("utf-8"))
