"""Showing what `dago skills` would change."""

from __future__ import annotations

from typing import Any

from dago_cli.core.files import as_text
from dago_cli.core.leaks import mask_keys
from dago_cli.core.words import count
from dago_cli.skills.changes import SkillChange
from dago_cli.ui.diff import print_diff, unified_diff
from dago_cli.ui.output import Output
from dago_cli.ui.project import show_left_out
from dago_cli.ui.text import one_line

_MARKS = {"add": ("+", "good"), "update": ("~", "warn"), "remove": ("-", "bad")}


def show_change(out: Output, change: SkillChange) -> None:
    name, offer, entry = one_line(change.name), change.offer, change.entry
    if change.action == "none":
        out.line((f"  {name} is up to date", "dim"))
        return
    mark, style = _MARKS[change.action]
    out.line((f"{mark} {name}", style), ("  edited here", "warn") if change.loses_edits else "")
    if offer and entry:
        before = (
            f"{change.old.commit[:7]} -> "
            if change.old and change.old.commit != entry.commit
            else ""
        )
        out.fields(
            [
                ("source", str(entry.source)),
                ("commit", before + entry.commit[:7]),
                ("path", entry.path),
                ("licence", ", ".join(offer.licence)),
            ]
        )
    for path, content in change.files.items():
        if diff := _diff(change, path, content):
            print_diff(out, diff)
        else:
            size = "removed" if content is None else count(len(content), "byte")
            out.line(f"    {one_line(path)}  ", (size, "dim"))
    if offer:
        show_left_out(out, offer.left_out, verbose=True)
        for note in offer.notes:
            out.warn(one_line(note))


def change_fields(change: SkillChange) -> dict[str, Any]:
    return {
        "name": change.name,
        "action": change.action,
        "edited": change.loses_edits,
        "origin": change.entry and change.entry.as_json(),
        "licence": change.offer.licence if change.offer else [],
        "files": [
            {"path": path, "removed": content is None, "diff": _diff(change, path, content)}
            for path, content in change.files.items()
        ],
    }


def _diff(change: SkillChange, path: str, content: bytes | None) -> str | None:
    """Only an update has diffs, and only of text."""
    sides = (change.before.get(path), content)
    if change.action != "update" or any(side and as_text(side) is None for side in sides):
        return None
    before, after = (None if side is None else mask_keys(side.decode()) for side in sides)
    return unified_diff(before, after, path)
