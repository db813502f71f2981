import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dago_cli.project.kept import note_kept
from dago_cli.project.load.loader import load_project, load_ref
from tests.support.cli import run_process
from tests.support.projects import edit_agent, make_project, skill, write_files

SAMPLES = os.environ.get("DAGO_TEST_SAMPLES")
SCOPE = "backend.sandbox_config.scope"
SUBAGENT = {
    "subagents/scout/agent.json": {"description": "Looks around.", "model_id": "openai:small"},
    "subagents/scout/AGENTS.md": "Look.\n",
}


@pytest.mark.skipif(not SAMPLES, reason="DAGO_TEST_SAMPLES is not set")
@pytest.mark.parametrize("name", ["gtm-agent", "content-writer"])
def test_samples_give_the_files_that_the_vendors_client_sends(dago, name):
    folder = Path(SAMPLES, name)
    start = "from deepagents_cli import cli_main; cli_main()"
    command = [sys.executable, "-c", start, "deploy", "--dry-run", "--dir", folder]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    theirs = json.loads(printed[printed.index(b"{") :])["directory_files"]
    assert dago("deploy", "--dry-run", "--dir", folder).ok().json["directory_files"] == theirs


def test_a_project_becomes_settings_and_remote_files(root):
    edit_agent(root, agent_id=" abc ", extras={"dago_deployment_id": " id 1 ", "team.name": "ops"})
    write_files(root, {**SUBAGENT, "skills/a/SKILL.md": skill("a"), "README.md": "Not uploaded."})
    project = load_project(root)
    assert (project.deployment_id, project.agent_id) == ("id 1", "abc")
    assert project.spec.settings == {
        "name": "triage",
        "model": "openai:gpt-5.5",
        "extras.team.name": "ops",
    }
    assert project.spec.files == {
        "AGENTS.md": b"Be brief.\n",
        "skills/a/SKILL.md": skill("a").encode(),
        "subagents/scout/AGENTS.md": b'---\ndescription: "Looks around."\n'
        b'model_id: "openai:small"\n---\n\nLook.\n',
    }
    assert (project.warnings, project.left_out) == ((), ())


@pytest.mark.parametrize(
    ("backend", "kind", "scope"),
    [
        ({"type": "default"}, "state", None),
        ({"type": "sandbox"}, "sandbox", "thread"),
        ({"type": "thread_scoped_sandbox"}, "sandbox", "thread"),
        ({"type": "agent_scoped_sandbox"}, "sandbox", "agent"),
        ({"type": "sandbox", "sandbox": {"scope": "agent"}}, "sandbox", "agent"),
    ],
)
def test_older_backend_spellings(root, backend, kind, scope):
    edit_agent(root, backend=backend, model=None, runtime={"model": {"model_id": "a:b"}})
    settings = load_project(root).spec.settings
    assert (settings["backend.type"], settings.get(SCOPE), settings["model"]) == (
        kind,
        scope,
        "a:b",
    )


def test_windows_and_linux_checkouts_agree(root):
    write_files(root, {**SUBAGENT, "skills/a/SKILL.md": skill("a", "é\n"), "tools.json": {}})
    clean = load_project(root).spec
    for path in filter(Path.is_file, root.rglob("*")):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_project(root).spec == clean


def test_binary_empty_and_nested_files_are_kept_as_they_are(root):
    files = {"skills/a/logo.png": b"\x89PNG\r\n\0", "skills/a/e": b"", "skills/a/x/SKILL.md": b"hi"}
    write_files(root, {"skills/a/SKILL.md": skill("a"), **files})
    assert files.items() <= load_project(root).spec.files.items()


def test_any_locale_reads_the_same_names(root):
    write_files(root, {"skills/é/SKILL.md": skill("é"), "skills/é/.ü": ""})
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    [project] = run_process("validate", "--json", "--dir", root, env=env).ok().json["projects"]
    assert (project["problems"], project["left_out"][0]["path"]) == ([], "skills/é/.ü")


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ('{\n"name": "a",\n"modle": "m"}', 3, "Did you mean `model`?"),
        ('{"name": "a",\n"permissions": {\n"visiblity": "user"}}', 3, "`visibility`"),
        ('{"name": "a",\n"backend": {"type": "sandbx"}}', 2, '"sandbox"'),
        ('{"name": "a",\n"backend": {"type": []}}', 2, "cannot be a list"),
        ('{"nmae": "a"}', 1, "Did you mean `name`?"),
        ('{"name": "a",\n\n"name": "b"}', 3, "also on line 1"),
        ('{"name": "a",\n"extras": {"x": 1},\n"extras": {"x": 1}}', 3, "Duplicate key `extras`"),
        ('{"name": "a",\n}', 1, "trailing comma"),
        ('{\n// why\n"name": "a"}', 2, "comment"),
        ("{\u201cname\u201d: 1}", 1, "curly"),
        ('{"name": "a"', 1, "ends early"),
        ("", 1, "empty"),
        ("```json\n{}\n```", 1, "code fence"),
        ("[]", 1, "an object"),
        ('{"name": " "}', 1, "not blank"),
        ('{"name": "\\ud800"}', 1, "half of a character"),
        ('{"name": "a", "extras": {"x": NaN}}', 1, "NaN"),
        pytest.param("[" * 100_000, None, "too deep", id="nesting"),
        ('{"name": "a"}'.encode("utf-16"), None, "UTF-16"),
        (b'{\n"name": "caf\xe9"}', 2, "not UTF-8"),
        ('{"name": "a", "model": "m", "runtime": {}}', 1, "Both"),
        ('{"name": "a", "runtime": {"backend_type": "x"}}', 1, '"backend"'),
        ('{"name": "a", "backend": {"sandbox_config": {}}}', 1, "needs a sandbox"),
        ('{"name": "a", "extras": {"dago_deployment_id": "a/b"}}', 1, "256"),
        ('{"name": "a", "extras": {"dago_deploymnet_id": "a"}}', 1, "`dago_deployment_id`"),
        ('{"name": "a", "extras": {"dago_environment": "prod"}}', 1, "dago sets"),
    ],
)
def test_a_bad_agent_file_names_the_cause_and_line(root, errors, content, line, words):
    [problem] = errors(write_files(root, {"agent.json": content}))
    assert (problem.path, problem.line) == ("agent.json", line)
    assert words in problem.message + problem.fix


@pytest.mark.parametrize(
    "head",
    [
        "name: a\ndescription: >-\n  Use when: x\n  or y.",
        "name: 'a'\ndescription: \"x: y\"\nmetadata:\n  tags: [x, y]\nlicense: MIT",
    ],
)
def test_frontmatter_is_real_yaml(root, head):
    write_files(root, {"skills/a/SKILL.md": f"---\n{head}\n---\n"})
    assert load_project(root).warnings == ()


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("---\nname: a\ndescription: Use when: x\n---\n", 3, 'description: "Use when: x"'),
        ("---\nname: a\ndescription: d\nwhen: 2026-13-45\n---\n", 4, 'when: "2026-13-45"'),
        ("---\nname: a\ndescripton: d\n---\n", 3, "Did you mean `description`?"),
        ("---\nname: a\ndescription: d\nname: a\n---\n", 4, "Duplicate"),
        ("---\nname: a\ndescription: [x]\n---\n", 3, "not text"),
        ("---\nname: a\ndescription:\n---\n", 3, "empty"),
        ("---\nname: a\ndescription:\xa0d\n---\n", 3, "U+00A0"),
        ("---\nname: a\ndescription: \x1b[1md\n---\n", 3, "U+001B"),
        ("---\nname: a\n", 1, "never closed"),
        ("\n---\nname: a\n---\n", 1, "first line"),
        ("# A\n", 1, "no frontmatter"),
        pytest.param("---\n" + "[" * 1500 + "\n---\n", 2, "not valid YAML", id="nesting"),
    ],
)
def test_bad_frontmatter(root, errors, text, line, words):
    [problem] = errors(write_files(root, {"skills/a/SKILL.md": text}))
    assert (problem.path, problem.line) == ("skills/a/SKILL.md", line)
    assert words in problem.message + problem.fix


def test_every_value_that_needs_quotes_is_shown_quoted(root, errors):
    head = [
        "name: &n a",
        "title: *n",
        "description: Use when: x",
        "  or y",
        "hint: [file] [flags]",
        "metadata:",
        "  globs: *.ts",
        "  owner: me",
        "not indented",
        "last: 1",
    ]
    found = errors(write_files(root, {"skills/a/SKILL.md": "\n".join(["---", *head, "---\n"])}))
    assert [(problem.line, problem.fix.partition("\n    ")[2]) for problem in found] == [
        (4, 'description: "Use when: x or y"'),
        (6, 'hint: "[file] [flags]"'),
        (8, 'globs: "*.ts"'),
        (10, ""),
    ]


def test_a_skill_that_the_harness_would_skip_for_its_last_line_is_an_error(root, errors):
    [error] = errors(write_files(root, {"skills/a/SKILL.md": skill("a", "")[:-2]}))
    assert (error.line, error.fix) == (4, "Add a line break.")


def test_frontmatter_in_a_subagents_prompt_is_pointed_out(root, errors):
    files = {"subagents/a/agent.json": {}, "subagents/a/AGENTS.md": skill("a")}
    [warning] = load_project(write_files(root, files)).warnings
    assert (warning.path, warning.line) == ("subagents/a/AGENTS.md", 1)
    limited = {"subagents/a/AGENTS.md": "---\nname: a\ntools: search\n---\nGo.\n"}
    assert "tools.json" in errors(write_files(root, limited))[0].fix
    write_files(root, note_kept(root, {path: text.encode() for path, text in limited.items()}))
    assert "Kept as it was pulled" in load_project(root).warnings[0].message


def test_what_public_skills_do_is_only_a_warning(root):
    files = {f"skills/a/{n}": "" for n in range(500)} | {"skills/a/big": b"x" * (2**20 + 1)}
    files["skills/a/SKILL.md"] = f"---\nname: b\ndescription: {'d' * 1025}\n---\n"
    project = load_project(write_files(root, files))
    places = [warning.place for warning in project.warnings]
    assert places == [".", "skills/a/SKILL.md:2", "skills/a/SKILL.md:3", "skills/a/big"]
    assert "skills/a/SKILL.md" in project.spec.files


def test_an_empty_skill_folder_is_pointed_out(root):
    (root / "skills/a").mkdir(parents=True)
    assert [warning.path for warning in load_project(root).warnings] == ["skills/a"]


def test_every_problem_is_reported_at_once(root, errors):
    files = {
        "agent.json": '{"name": 1}',
        "AGENTS.md": None,
        "tools.json": "{",
        "skills/a/skill.md": skill("a"),
        "skills/b/SKILL.md": skill("b"),
        "skills/c/SKILL.md": skill("b"),
        "subagents/x.y/agent.json": {"model": "a", "model_id": "b"},
    }
    assert [problem.path for problem in errors(write_files(root, files))] == [
        "AGENTS.md",
        "agent.json",
        "skills/a/skill.md",
        "skills/c/SKILL.md",
        "subagents/x.y",
        "subagents/x.y/AGENTS.md",
        "subagents/x.y/agent.json",
        "tools.json",
    ]


def test_a_ref_needs_only_agent_json_and_no_id(tmp_path):
    ref = load_ref(make_project(tmp_path / "a", {"tools.json": "{"}, extras=None))
    assert (ref.name, ref.deployment_id, ref.repository) == ("a", None, None)


def test_older_files_are_pointed_out(root, errors):
    write_files(root, {"deepagents.toml": "", "mcp.json": "{}"})
    assert [w.path for w in load_project(root).warnings] == ["deepagents.toml", "mcp.json"]
    assert "older layout" in errors(write_files(root, {"agent.json": None}))[0].fix


def test_a_project_without_skills_imports_nothing_heavy(root):
    write_files(root, {".gitignore": "*.log\n", "tools.json": {}, **SUBAGENT})
    code = (
        "import sys, pathlib; from dago_cli.project.load.loader import load_project;"
        "load_project(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, root], text=True).split()
    assert not {"yaml", "difflib", "tomllib", "subprocess", "click"} & set(loaded)
