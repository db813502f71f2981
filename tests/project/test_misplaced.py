"""What a person meant for the agent, and the agent would not get."""

import pytest

from dago_cli.project.load import load_project
from tests.support.projects import skill, write_files

SUBAGENT = {"subagents/s/agent.json": {"description": "Helps."}, "subagents/s/AGENTS.md": "Go.\n"}


@pytest.mark.parametrize(
    ("path", "home"),
    [
        ("subagents/reviewer.md", "subagents/reviewer/AGENTS.md"),
        ("subagents/AGENTS.md", "subagents/NAME/AGENTS.md"),
        ("skills/SKILL.md", "skills/NAME/SKILL.md"),
        ("skills/refunds.md", "skills/refunds/SKILL.md"),
        ("skills/refunds.zip", "skills/refunds/SKILL.md"),
        ("subagents/s/skills/SKILL.md", "subagents/s/skills/NAME/SKILL.md"),
        ("subagents/s/tool.json", "subagents/s/tools.json"),
    ],
)
def test_a_file_in_the_wrong_place_is_named_until_it_is_ignored(root, path, home):
    write_files(root, {**SUBAGENT, path: "Text.\n", "skills/README.md": "About.\n"})
    (warning,) = load_project(root).warnings
    assert (warning.path, home in warning.fix) == (path, True)
    write_files(root, {".dagoignore": warning.fix.split("`")[1]})
    assert load_project(root).warnings == ()


def test_skills_in_a_category_are_each_told_where_to_go(root):
    write_files(root, {f"skills/office/{name}/SKILL.md": skill(name) for name in ("mail", "pdf")})
    project = load_project(root)
    assert not any("office" in path for path in project.spec.files)
    assert [(w.path, w.fix.split(".")[0]) for w in project.warnings] == [
        ("skills/office/mail", "Move it to skills/mail"),
        ("skills/office/pdf", "Move it to skills/pdf"),
    ]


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
    assert [cause in w.message for w in load_project(root).warnings] == [True] * bool(cause)
