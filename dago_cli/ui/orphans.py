"""The agents whose project is gone, for people and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dago_cli.core.hints import suggest
from dago_cli.core.words import count
from dago_cli.deploy.orphans import Orphan
from dago_cli.ui.output import Output
from dago_cli.ui.text import one_line


def orphan_fields(found: Sequence[Orphan]) -> dict[str, Any]:
    return {
        "orphans": [orphan.as_json() for orphan in found if not orphan.doubt],
        "mentioned": [orphan.as_json() for orphan in found if orphan.doubt],
    }


def mention(out: Output, found: Sequence[Orphan]) -> None:
    for orphan in found:
        if orphan.doubt:
            out.warn(one_line(f"{orphan.label} has no project here, and is kept. {orphan.doubt}"))


def advise_pruning(out: Output, orphans: Sequence[Orphan]) -> None:
    if orphans:
        verb, them = ("has", "it") if len(orphans) == 1 else ("have", "them")
        out.advise(
            f"{count(len(orphans), 'live agent')} {verb} no project any more. "
            f"`{suggest('deploy --all --prune')}` retires {them}."
        )


def was_at(orphan: Orphan) -> str:
    deploy = orphan.last_deploy
    return f"{deploy.path} is gone" if deploy and deploy.path else "its project is gone"


def prune_question(orphans: Sequence[Orphan]) -> str:
    lines = []
    for orphan in orphans:
        rules = orphan.workspace.agents.capabilities
        threads = "threads, " if rules.deletes_threads else ""
        deleted = f"is deleted with its {threads}memories and history"
        fate = "is archived for good, and its schedules end" if rules.archives else deleted
        lines.append(one_line(f"  {orphan.label} {fate}."))
    saved = "Only the files and settings that dago manages are saved first."
    return "\n".join(["Pruning cannot be undone:", *lines, f"{saved} Go on?"])
