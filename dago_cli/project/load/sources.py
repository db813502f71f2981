"""Tracing a project's paths to the places on disk that they come from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from dago_cli.project.ignore.rules import DAGOIGNORE, Rules, as_native
from dago_cli.project.load.tree import ProjectTree
from dago_cli.project.model import Sources

_MAX_HOPS = 40


def sources_of(root: Path, tree: ProjectTree, rules: Rules, settings: Iterable[Path]) -> Sources:
    """The places on disk that a project was loaded from.

    `settings` are the files that were looked for apart from the tree.
    """
    links = {
        label: target
        for label, target in tree.links.items()
        if label not in tree.left_out and f"{label}/" not in tree.left_out
    }
    above = [folder / DAGOIGNORE for folder in (root, *root.parents)][: len(rules.home) + 1]
    named = {*settings, *above, *(place_of(label, root, links) for label in links)}
    passed = (hop for path in named if path.is_symlink() for hop in _hops(path))
    hops = named | {hop for hop in passed if rules.top in hop.parents}
    leaving_out = {verdict.gitignore for verdict in tree.left_out.values() if verdict.gitignore}
    files = (*tree.files.values(), *(hop for hop in hops if hop.is_symlink() or hop.is_file()))
    return Sources(files, links, tuple(hops | leaving_out))


def place_of(label: str, root: Path, links: Mapping[str, Path]) -> Path:
    """Where a project path is or would be, with the links above it followed."""
    parts = label.split("/")
    for size in range(len(parts) - 1, 0, -1):
        if target := links.get("/".join(parts[:size])):
            return target.joinpath(*map(as_native, parts[size:]))
    return root.joinpath(*map(as_native, parts))


def _hops(path: Path) -> Iterator[Path]:
    """Each link that a path in a real folder goes through, and then where it ends."""
    here, ahead, hops = path.parent, [path.name], 0
    while ahead and hops < _MAX_HOPS:
        step = Path(os.path.normpath(here / ahead.pop(0)))
        if step.is_symlink():
            yield step
            ahead[:0], hops = step.readlink().parts, hops + 1
        else:
            here = step
    yield here
