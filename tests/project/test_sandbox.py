"""What a project says of its sandbox: packages, and skills that need one."""

import pytest

from dago_cli.core.errors import ProjectError
from dago_cli.core.requirements import packages_of
from dago_cli.project.load.loader import load_project
from tests.support.projects import commit, edit_agent, git, make_project, skill, write_files

SANDBOX = {"type": "sandbox"}
CHART = {"skills/chart/SKILL.md": skill("chart"), "skills/chart/scripts/plot.py": "print(1)\n"}
NO_SANDBOX = "The skill has scripts, and the agent has no sandbox"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirements_are_read_as_people_save_them(encoding):
    text = "# Charts\r\nPy_Yaml >= 6 , <7  # why\r\n\r\nsix[a] \\\r\n ; python_version > '3'\r\n"
    files = {"requirements.txt": text.encode(encoding), "skills/a/docs/requirements.txt": b"no"}
    assert packages_of(files) == ("py-yaml<7,>=6", 'six[a]; python_version > "3"')


@pytest.mark.parametrize(
    "line",
    [
        "--index-url https://a.example/simple",
        "-r other.txt",
        "-e .",
        "./folder",
        "six-1.0.tar.gz",
        "six @ https://a.example/six.whl",
        "git+https://a.example/six",
        "six===../six",
        "six==1 --no-binary :all:",
        "${PACKAGE}",
    ],
)
def test_a_line_that_is_more_than_a_name_is_an_error(dago, tmp_path, line):
    root = make_project(tmp_path / "p", {"requirements.txt": f"pandas\n{line}\n"}, backend=SANDBOX)
    assert "requirements.txt:2" in dago("validate", "--dir", root).exits(1).stderr


def test_a_file_with_hashes_gets_one_error_that_names_them(tmp_path):
    text = "".join(
        f"{name}==1 \\\n    --hash=sha256:00 \\\n    --hash=sha256:11\n" for name in "ab"
    )
    root = make_project(tmp_path / "p", {"requirements.txt": text}, backend=SANDBOX)
    with pytest.raises(ProjectError) as refused:
        load_project(root)
    (problem,) = refused.value.problems
    assert "hashes" in problem.message


def test_without_a_sandbox_the_file_is_not_dagos(tmp_path):
    root = make_project(tmp_path / "p", {"requirements.txt": "-e .\n"})
    assert "requirements.txt" not in load_project(root).spec.files


def test_requirements_are_deployed_pulled_and_a_risk(dago, tmp_path):
    gated = {"tools.json": {"tools": [], "interrupt_config": {"execute": True}}}
    root = make_project(tmp_path / "p", {"requirements.txt": "six==1\n", **gated}, backend=SANDBOX)

    def risks():
        return dago("plan", "--dir", root, "-w", "local", "--json").ok().json["risks"]

    assert "Sandbox packages: requirements.txt gains six==1." in risks()
    dago("deploy", "--dir", root, "-w", "local", "--yes").ok()
    assert risks() == []
    dago("pull", "p", "--dir", tmp_path / "copy", "-w", "local").ok()
    assert (tmp_path / "copy/requirements.txt").read_text() == "six==1\n"
    assert not (tmp_path / "copy/.dagoignore").exists()
    write_files(root, {"requirements.txt": "six==2\n", "tools.json": None})
    assert risks() == [
        "Approval removed: execute now runs unasked.",
        "Sandbox packages: requirements.txt gains six==2 and loses six==1.",
    ]


def test_validate_says_when_scripts_cannot_run(dago, tmp_path):
    root = make_project(tmp_path / "p", {**CHART, "skills/greet/SKILL.md": skill("greet")})
    said = dago("validate", "--dir", root).ok().stderr
    assert said.count(NO_SANDBOX) == 1 and "skills/chart" in said
    edit_agent(root, backend=SANDBOX)
    assert NO_SANDBOX not in dago("validate", "--dir", root).ok().stderr


def test_import_says_so(dago, tmp_path):
    files = {f".claude/{path}": text for path, text in CHART.items()} | {"CLAUDE.md": "Help.\n"}
    source = write_files(tmp_path / "source", files)
    assert NO_SANDBOX in dago("import", source, "--dir", tmp_path / "p").ok().stderr


@pytest.mark.slow
def test_adding_a_skill_says_so(dago, tmp_path):
    git(source := write_files(tmp_path / "source", CHART), "init")
    commit(source)
    root = make_project(tmp_path / "p")
    assert NO_SANDBOX in dago("skills", "add", source.as_uri(), "--dir", root, "--yes").ok().stderr


def test_langsmith_refuses_a_gate_that_it_might_not_keep(dago, served, tmp_path):
    gated = {"tools.json": {"tools": [], "interrupt_config": {"execute": True}}}
    root = make_project(tmp_path / "p", gated, backend=SANDBOX)
    assert "waits for approval" in dago("deploy", "--dir", root).stderr and not served.writes
