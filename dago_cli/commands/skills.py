from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from dago_cli.commands.app import App, Group, dir_option, yes_option
from dago_cli.commands.signals import terminate_as_interrupt
from dago_cli.core.errors import Problem, ProjectError, RefusedError
from dago_cli.core.hints import quoted, suggest
from dago_cli.core.words import count
from dago_cli.project.load.loader import load_ref, load_settings
from dago_cli.project.own_files import SKILLS_LOCK
from dago_cli.project.write.editor import Editor, editing
from dago_cli.skills.changes import ProjectSkills, SkillChange, protect_edits
from dago_cli.skills.source import parse_source
from dago_cli.ui.project import ask_about_shared, note_brought_back
from dago_cli.ui.prompts import can_ask, confirm
from dago_cli.ui.skills import change_fields, show_change
from dago_cli.ui.text import one_line

_force_option = click.option("--force", is_flag=True, help="Discard local edits to these skills.")
_STYLES = {"own": "dim", "unchanged": "", "edited": "warn", "missing": "bad"}


@click.group("skills", cls=Group, examples=["dago skills add owner/repo", "dago skills update"])
def command() -> None:
    """Copy skills from git, and keep them up to date.

    They become plain files in skills/, so a deploy needs no network for them. skills.lock
    records where each came from.
    """


@command.command(
    "add",
    examples=[
        "dago skills add owner/repo --only refunds",
        "dago skills add https://git.example/team/skills.git@v2 --yes",
    ],
)
@click.argument("source", metavar="SOURCE[@REF]")
@click.option("--only", multiple=True, metavar="NAME", help="Take just this skill. Repeatable.")
@click.option(
    "--except",
    "but",
    multiple=True,
    metavar="NAME",
    help="Leave out this skill, or all in this folder. Repeatable.",
)
@yes_option
@dir_option
def add(
    app: App, source: str, only: tuple[str, ...], but: tuple[str, ...], yes: bool, folder: Path
) -> None:
    """Copy a repository's skills into the project.

    SOURCE is owner/repo on GitHub, or a git URL. REF is a branch, a tag or a commit. Nothing
    from the source is run.
    """
    origin = parse_source(source)
    with _opened(app, folder, yes) as (editor, installed):
        app.out.status(f"Fetching {origin}")
        changes, passed_over = installed.to_add(origin, only, but, interactive=can_ask())
        for sentence in [] if only else passed_over:
            app.out.warn(one_line(sentence))
        _carry_out(app, editor, installed, changes, ("Add", "Added"), yes=yes, force=False)
    if origin.login:
        app.out.note(
            f"{SKILLS_LOCK} has the URL without its credentials. "
            "To update, git must find them itself, as with a credential helper."
        )


@command.command("list", examples=["dago skills list"])
@dir_option
def list_skills(app: App, folder: Path) -> None:
    """List the skills, with their origin and local changes."""
    installed = ProjectSkills(load_ref(folder).root)
    found = [(name, installed.state(name), installed.locked.get(name)) for name in installed.names]
    app.out.table(
        ["name", "state", "source", "commit"],
        (
            [name, (state, _STYLES[state]), str(e.source) if e else "", e.commit[:7] if e else ""]
            for name, state, e in found
        ),
    )
    skills = [{"name": n, "state": state, "origin": e and e.as_json()} for n, state, e in found]
    app.out.data({"skills": skills})
    if not found:
        app.out.remark(f"The project has no skills. `{suggest('skills add SOURCE')}` copies some.")


@command.command("update", examples=["dago skills update", "dago skills update refunds --yes"])
@click.argument("names", metavar="[NAME]...", nargs=-1)
@_force_option
@yes_option
@dir_option
def update(app: App, names: tuple[str, ...], force: bool, yes: bool, folder: Path) -> None:
    """Show what changed at the source, and take it.

    Each skill follows the ref that it was added with. To change that, add it again.
    """
    with _opened(app, folder, yes) as (editor, installed):
        app.out.status("Fetching")
        changes = installed.to_update(names, interactive=can_ask())
        _carry_out(app, editor, installed, changes, ("Update", "Updated"), yes=yes, force=force)


@command.command("remove", examples=["dago skills remove refunds"])
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@_force_option
@yes_option
@dir_option
def remove(app: App, names: tuple[str, ...], force: bool, yes: bool, folder: Path) -> None:
    """Delete skills that came from git, and their records."""
    with _opened(app, folder, yes) as (editor, installed):
        done = {path.split("/")[1] for path in editor.finished if path.startswith("skills/")}
        changes = installed.to_remove([n for n in names if n in installed.locked or n not in done])
        _carry_out(app, editor, installed, changes, ("Remove", "Removed"), yes=yes, force=force)


@contextmanager
def _opened(app: App, folder: Path, yes: bool) -> Iterator[tuple[Editor, ProjectSkills]]:
    with (
        terminate_as_interrupt(),  # so that git is stopped too
        editing(folder, "skills", lambda found: ask_about_shared(app.out, found, yes)) as editor,
    ):
        if editor.finished:
            app.out.note("Finished writing what an interrupted command had begun.")
        yield editor, ProjectSkills(load_ref(folder).root)


def _require_valid(changes: Sequence[SkillChange], problems: Sequence[Problem]) -> None:
    errors = [f"{problem.path}/" for problem in problems if problem.severity == "error"]
    if not errors:
        return
    invalid = [c for c in changes if any(e.startswith(f"skills/{c.name}/") for e in errors)]
    names = ", ".join(f"{c.name} (at {c.offer.place.path})" for c in invalid if c.offer)
    flags = " ".join(f"--except {quoted(change.name)}" for change in invalid)
    is_update = any(change.old for change in invalid)
    raise ProjectError(
        f"These skills would not validate: {names}. Nothing was written.",
        problems,
        hint="Take only the others, by name." if is_update else f"To take the others, add {flags}",
    )


def _carry_out(
    app: App,
    editor: Editor,
    installed: ProjectSkills,
    changes: Sequence[SkillChange],
    verbs: tuple[str, str],
    *,
    yes: bool,
    force: bool,
) -> None:
    """Show, check, confirm, write."""
    for change in changes:
        show_change(app.out, change)
    result = {"changed": False, "skills": [*map(change_fields, changes)], "files": []}
    if due := [change for change in changes if change.action != "none"]:
        findings = installed.check(due, load_settings(installed.root))
        _require_valid(due, findings.problems)
        app.out.problems(findings.problems)
        amount = count(len(due), "skill")
        try:
            protect_edits([] if force else due)
            confirm(f"{verbs[0]} {amount}?", yes=yes)
        except RefusedError as error:
            error.details |= result
            raise
        written = installed.write(editor, due)
        result |= {"changed": True, "files": written}
        app.out.line((verbs[1], "good"), f" {amount}. Commit skills/ and {SKILLS_LOCK}.")
        note_brought_back(app.out, written)
    else:
        app.out.line("No changes.")
    app.out.data(result)
