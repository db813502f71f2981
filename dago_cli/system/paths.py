"""Paths as people read them."""

from __future__ import annotations

from pathlib import Path


def shown_path(path: Path) -> str:
    """A path as the user would type it here: relative if it is in the current folder."""
    real, here = path.resolve(), Path.cwd().resolve()
    return (real.relative_to(here) if real.is_relative_to(here) else real).as_posix()
