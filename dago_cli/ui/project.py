"""Telling people what loading a project found."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from dago_cli.core.words import count
from dago_cli.project.ignore.rules import DAGOIGNORE
from dago_cli.system.paths import shown_path
from dago_cli.ui.output import Output
from dago_cli.ui.prompts import can_ask, confirm
from dago_cli.ui.text import one_line

if TYPE_CHECKING:
    from dago_cli.project.model import LeftOut
    from dago_cli.project.write.editor import SharedFiles


def show_left_out(
    out: Output, left_out: Sequence[LeftOut], *, verbose: bool, folder: str = ""
) -> None:
    if not left_out:
        return
    folders = sum(entry.path.endswith("/") for entry in left_out)
    amounts = ((len(left_out) - folders, "file"), (folders, "folder"))
    what = " and ".join(count(number, noun) for number, noun in amounts if number)
    where = f" in {one_line(folder)}" if folder else ""
    out.note((f"Left out {what}{where}{':' if verbose else ' (--verbose lists them).'}", "dim"))
    for entry in left_out if verbose else ():
        out.note(f"  {one_line(entry.path)}  ", (one_line(entry.reason), "dim"))


def ask_about_shared(out: Output, found: SharedFiles, yes: bool) -> None:
    files = [shown_path(path) for path in found.files[:20]]
    if more := len(found.files) - len(files):
        files.append(f"and {more:,} more")
    out.warn(
        "This changes files that other projects share through a link:"
        + "".join(f"\n    {one_line(path)}" for path in files)
        + "\nThe next deploy of each of these ships the change:"
        + "".join(f"\n    {one_line(shown_path(path))}" for path in found.projects)
    )
    if can_ask():
        confirm("Change the shared files?", yes=yes)


def note_brought_back(out: Output, written: Collection[str]) -> None:
    if DAGOIGNORE in written:
        out.note(
            f"Commit {DAGOIGNORE} too. It names the files that a rule would leave out, and git "
            "needs `git add -f` for those that it ignores."
        )
