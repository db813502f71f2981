import shutil

from tests.support.projects import edit_agent, make_project, skill, write_files


def test_a_valid_project_says_what_was_left_out(dago, root):
    write_files(root, {"skills/a/SKILL.md": skill("b"), "skills/a/.env": "", "skills/a/.d/x": ""})
    result = dago("validate", "--dir", root).ok()
    assert result.stdout == "triage is valid (2 files, 1 warning).\n"
    assert "Left out 1 file and 1 folder" in result.stderr
    assert ".env" not in result.stderr
    assert "skills/a/.env  hidden" in dago("validate", "--dir", root, "--verbose").stderr


def test_a_failure_lists_every_problem_with_checks_toml(dago, root):
    write_files(root, {"tools.json": '{\n"tols": []}', "checks.toml": "[[check]"})
    result = dago("validate", "--dir", root, "--json").exits(1)
    [project] = result.json["projects"]
    assert (project["dir"], project["name"], project["valid"]) == ("triage", "triage", False)
    assert [problem["path"] for problem in project["problems"]] == ["tools.json", "checks.toml"]
    assert result.json["error"]["code"] == "invalid_project"
    assert "tools.json:2: error: Unknown key `tols`.\n  fix: Did you mean `tools`?" in result.stderr


def test_all_reports_each_project_in_its_environment(dago, tmp_path):
    write_files(tmp_path, {"dago.toml": "[env.qa]"})
    make_project(tmp_path / "bots/a", {"AGENTS.md": b"\xff"})
    make_project(tmp_path / "bots/b")
    result = dago("validate", "--all", "--env", "qa").exits(1)
    assert result.stdout == "bots/b: b-qa is valid (1 file).\n"
    assert "bots/a/AGENTS.md:1: error" in result.stderr
    assert "1 of 2 projects" in result.stderr


def test_a_copied_id_is_an_error(dago, repo):
    shutil.copytree(make_project(repo / "a"), repo / "b")
    projects = dago("validate", "--all", "--json").exits(1).json["projects"]
    assert [(p["valid"], p["problems"][0]["line"]) for p in projects] == [(False, 5)] * 2
    assert "../b" in dago("validate", "--dir", repo / "a").exits(1).stderr
    edit_agent(repo / "b", extras=None)
    dago("validate", "--all").ok()


def test_a_broken_environment_is_a_warning_until_it_is_named(dago, repo):
    write_files(repo, {"dago.toml": '[env.qa.mcp_urls]\n"https://a.example" = "https://b.example"'})
    files = {"agent.prod.json": {"modle": "x"}, "agent.schema.json": {"title": ""}}
    files["tools.json"] = {"tools": [{"name": "a", "mcp_server_url": "https://a.example/v2"}]}
    root = make_project(repo / "one", files)
    [report] = dago("validate", "--dir", root, "--json").json["projects"]
    assert report["valid"]
    assert [(problem["path"], problem["severity"]) for problem in report["problems"]] == [
        ("../dago.toml", "warning"),
        ("agent.prod.json", "warning"),
    ]
    [report] = dago("validate", "--dir", root, "--env", "prod", "--json").json["projects"]
    assert not report["valid"]


def test_no_project(dago):
    assert "dago init" in dago("validate").exits(1).stderr
    assert "--dir" in dago("validate", "--dir", "nowhere").exits(1).stderr
    assert dago("validate", "--all", "--json").exits(1).json["projects"] == []
