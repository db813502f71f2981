"""What a person meant for the agent, and the agent would not get."""

import shlex

import pytest

from dago_cli.project.files.skills import with_quoted_values
from dago_cli.project.load.loader import load_project
from dago_cli.project.load.reports import report_on
from tests.support.projects import git, skill, write_files

SUBAGENT = {"subagents/s/agent.json": {"description": "Helps."}, "subagents/s/AGENTS.md": "Go.\n"}


@pytest.mark.parametrize(
    ("path", "home"),
    [
        ("subagents/reviewer.md", "subagents/reviewer/AGENTS.md"),
        ("subagents/AGENTS.md", "subagents/NAME/AGENTS.md"),
        ("skills/SKILL.md", "skills/NAME/SKILL.md"),
        ("skills/refunds.md", "skills/refunds/SKILL.md"),
        ("tool.json", "tools.json"),
        ("schedule.toml", "schedules.toml"),
        ("subagents/s/skills/SKILL.md", "subagents/s/skills/NAME/SKILL.md"),
        ("subagents/s/tool.json", "subagents/s/tools.json"),
    ],
)
def test_a_file_in_the_wrong_place_is_an_error_until_it_is_ignored(root, errors, path, home):
    write_files(root, {**SUBAGENT, path: skill("refunds"), "skills/README.md": "About.\n"})
    [error] = errors(root)
    assert (error.path, home in error.fix) == (path, True)
    write_files(root, {".dagoignore": error.fix.split("`")[-2]})
    assert load_project(root).warnings == ()


def test_what_may_be_a_note_or_a_download_stops_nothing(root):
    write_files(root, {"skills/notes.md": "To do.\n", "skills/refunds.zip": b"PK\0"})
    notes, download = load_project(root).warnings
    assert "skills/notes/SKILL.md" in notes.fix and "skills/refunds/SKILL.md" in download.fix


def test_a_skill_in_a_category_is_an_error_that_its_printed_fixes_settle(root, errors):
    names = ("mail", "my pdf")
    write_files(root, {f"skills/office/{name}/SKILL.md": skill(name) for name in names})
    assert "`mv skills/office/mail skills/mail`" in errors(root)[0].fix
    git(root, "init")
    git(root, "add", ".")
    fixes = [error.fix.split("`")[1::2] for error in errors(root)]
    assert [*load_project(write_files(root, {".dagoignore": fixes[0][1]})).spec.files] == [
        "AGENTS.md"
    ]
    write_files(root, {".dagoignore": None})
    for move, _ in fixes:
        git(root, *shlex.split(move)[1:])
    assert {*load_project(root).spec.files} > {f"skills/{name}/SKILL.md" for name in names}


def test_a_supposed_gate_that_dago_does_not_read_is_an_error(root, errors):
    write_files(root, {"tools.json": {"tools": [{"name": "pay", "requires_approval": True}]}})
    assert "interrupt_config" in errors(root)[0].fix


def test_a_description_that_yaml_would_cut_is_an_error_that_an_import_mends(root, errors):
    text = "---\nname: a\ndescription: Post to #releases.\n---\nGo.\n"
    assert "#releases" in errors(write_files(root, {"skills/a/SKILL.md": text}))[0].message
    assert with_quoted_values(text) == text.replace("Post to #releases.", '"Post to #releases."')


@pytest.mark.parametrize(
    ("name", "lines", "cause"),
    [
        ("a", "description: Post to the #releases channel.", "drops `#releases channel.`"),
        ("a", "description: Café 😀 number # 1", "drops `# 1`"),
        ("a", "description: Post to\n  #releases daily", "drops `#releases daily`"),
        ("a", "description: Posts.\ncompatibility: Needs #ops", "drops `#ops`"),
        ("a", "description: &more things", "drops `&more`"),
        ("a", "description: No", "as `False`"),
        ("007", "description: Spies.", "as `7`"),
        ("a", 'description: "Reads C:\\temp"', "backslash"),
        *((n, "description: Posts.", "Agent Skills") for n in ("Big", "a_b", "a--b", "a" * 65)),
        ("a", 'description: "Post to #releases." # why', None),
        ("a", "description: C# and F#\n# A comment.\nversion: 1.10 # later", None),
        ("a", "description: >\n  Post to #releases.", None),
        ("café-2", "description: Posts.", None),
    ],
)
def test_frontmatter_that_means_less_than_was_typed(root, name, lines, cause):
    write_files(root, {f"skills/{name}/SKILL.md": f"---\nname: {name}\n{lines}\n---\nGo.\n"})
    problems = report_on(root, None, also=lambda *_: ()).problems
    assert [cause in problem.message for problem in problems] == [True] * bool(cause)


@pytest.mark.parametrize(
    "files",
    [
        {".dagoignore": "# Drafts\rskills/draft/\r"},
        {".dagoignore": "./skills/draft"},
        {".dagoignore": "skills\\draft"},
        {".dagoignore": "skills/café".encode("cp1252")},
        {".dagoignore.txt": "skills/draft"},
    ],
    ids=ascii,
)
def test_a_dagoignore_that_would_leave_nothing_out_is_an_error(root, errors, files):
    assert [error.path for error in errors(write_files(root, files))] == [*files]
