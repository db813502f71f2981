import json

import pytest

from dago_cli.core.tools import Tool, read_tools
from dago_cli.project.load.loader import load_project, load_ref
from tests.support.projects import commit, edit_agent, git, make_project, write_files

PROD, STAGE = "https://prod.example/mcp", "https://stage.example/mcp"
TOML = f"""[env.staging]
workspace = "team"
workspace_id = "w1"
[env.staging.mcp_urls]
"{PROD}" = "{STAGE}"
"""


def test_an_overlay_is_a_merge_patch_that_never_inherits_the_agent(root):
    permissions = {"visibility": "user", "identity": "shared"}
    edit_agent(root, agent_id="a1", description="d", permissions=permissions)
    overlay = {"description": None, "permissions": {"identity": None}}
    write_files(root, {"agent.qa.json": overlay | {"runtime": {"model": {"model_id": "m"}}}})
    project = load_project(root, env="qa")
    assert project.spec.settings == {
        "name": "triage-qa",
        "model": "m",
        "permissions.visibility": "user",
    }
    assert (project.agent_id, project.deployment_id) == (None, load_ref(root).deployment_id)
    write_files(root, {"agent.qa.json": {"name": "other", "agent_id": "a2"}})
    ref = load_ref(root, env="qa")
    assert (ref.name, ref.agent_id, ref.env) == ("other", "a2", "qa")


def test_urls_are_mapped_in_tools_and_approvals_alike(repo):
    tools = {
        "tools": [{"name": "pay", "mcp_server_url": PROD + "/"}, {"name": "search"}],
        "interrupt_config": {f"{PROD}::pay::shop": True},
    }
    sub = {
        "subagents/s/agent.json": {},
        "subagents/s/AGENTS.md": "",
        "subagents/s/tools.json": tools,
    }
    root = make_project(write_files(repo, {"dago.toml": TOML}) / "a", {"tools.json": tools, **sub})
    project = load_project(root, env="staging")
    assert (project.environment.workspace, project.environment.workspace_id) == ("team", "w1")
    for path in ("tools.json", "subagents/s/tools.json"):
        assert read_tools(project.spec.files[path])[0] == Tool("pay", STAGE, True, has_rule=True)
        assert b"prod" not in project.spec.files[path]
    assert json.loads(load_project(root).spec.files["tools.json"]) == tools


def test_a_gate_survives_mapping_the_built_in_server(root):
    builtin = "https://tools.langchain.com"
    tools = {"tools": [{"name": "a"}], "interrupt_config": {f"{builtin}::a": True}}
    write_files(root, {"tools.json": tools, "../dago.toml": TOML.replace(PROD, builtin)})
    files = load_project(root, env="staging").spec.files
    assert read_tools(files["tools.json"]) == (Tool("a", STAGE, True, has_rule=True),)


@pytest.mark.parametrize(
    ("files", "path", "fix"),
    [
        ({"team/dago.toml": TOML}, "../dago.toml", "Move it there"),
        ({"team/a/dago.toml": TOML, "dago.toml": ""}, "dago.toml", "Merge it"),
        ({"../dago.toml": TOML}, "../../../dago.toml", "put an empty one"),
        ({"dago.toml.txt": TOML}, "../../dago.toml.txt", "Rename it"),
        ({"dago.toml": "require-env = true"}, "../../dago.toml", "`require_env`"),
        ({"dago.toml": TOML.encode("utf-16")}, "../../dago.toml", "UTF-8"),
    ],
)
def test_a_dago_toml_is_never_passed_over(repo, errors, files, path, fix):
    root = make_project(write_files(repo, files) / "team/a", {"agent.staging.json": {}})
    for env in (None, "staging"):
        [problem] = errors(root, env)
        assert (problem.path, fix in problem.fix) == (path, True)


def test_a_repository_with_its_own_file_ignores_one_outside(repo):
    root = make_project(write_files(repo, {"dago.toml": "", "../dago.toml": TOML}) / "a")
    assert load_project(root).policy.environments == {}


def test_a_sparse_checkout_must_hold_dago_toml(tmp_path, errors):
    root = make_project(tmp_path / "top/a", {"../dago.toml": TOML})
    git(root.parent, "init")
    commit(root.parent)
    git(root.parent, "sparse-checkout", "set", "--no-cone", "/a")
    git(root.parent, *errors(root)[0].fix.split("`")[1].split()[1:])
    assert "staging" in load_project(root).policy.environments


def test_a_misnamed_overlay_is_an_error(root, errors):
    [problem] = errors(write_files(root, {"dago.toml": TOML, "agent-staging.json": {}}), "staging")
    assert "agent.staging.json" in problem.fix


def using(*urls):
    tools = [{"name": f"t{n}", "mcp_server_url": url} for n, url in enumerate(urls)]
    return {"tools.json": {"tools": tools}}


@pytest.mark.parametrize(
    ("ours", "theirs", "is_error"),
    [
        ([f"{PROD}/v2"], [], True),
        ([f"{PROD}/v2"], [PROD], True),
        ([f"{PROD}-v2"], [PROD], True),
        (["https://prod.example/sse"], [PROD], True),
        (["https://prod.example/v2/mcp?team=1", PROD], [], True),
        (["https://api.prod.example/mcp"], [], True),
        (["https://docs.example/mcp"], [PROD], False),
        (["https://prod.example/docs"], [PROD], False),
        (["https://docs.example/mcp", PROD], [], False),
        ([], [], False),
    ],
)
def test_an_entry_that_misses_its_server_is_an_error(repo, errors, ours, theirs, is_error):
    make_project(write_files(repo, {"dago.toml": TOML}) / "b", using(*theirs))
    root = make_project(repo / "a", using(*ours))
    assert load_project(root).warnings == ()
    if is_error:
        [problem] = errors(root, "staging")
        assert problem.path == "../dago.toml" and PROD in problem.message
        write_files(repo, {"dago.toml": f'{TOML}"{ours[0]}" = "{ours[0]}"\n'})
    assert load_project(root, env="staging").warnings == ()


@pytest.mark.parametrize("env", ["stagign", "Staging", "QA", "../qa", ""])
def test_an_undeclared_environment_is_an_error(root, errors, env):
    [problem] = errors(write_files(root, {"dago.toml": TOML, "agent.qa.json": {}}), env)
    assert "Did you mean" in problem.fix or "cannot name" in problem.message


@pytest.mark.parametrize(
    ("overlay", "words"),
    [
        ({"extras": {"dago_deployment_id": "other"}}, "cannot change"),
        ({"extras": None}, "cannot change"),
        ({"descripton": None}, "`description`"),
        ({"modle": "m"}, "`model`"),
        ({"name": 3}, "`name`"),
        ({"backend": {"sandbox_config": {"scope": "agent"}}}, "needs a sandbox"),
        ("[]", "an object"),
    ],
)
def test_an_overlays_problems_are_its_own(root, errors, overlay, words):
    [problem] = errors(write_files(root, {"agent.qa.json": overlay}), "qa")
    assert problem.path == "agent.qa.json"
    assert words in problem.message + problem.fix


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('[env.qa]\nendpoint = "https://x.example"', 2, "No file in a repository"),
        ('[env.qa]\n\nworkspce = "x"', 3, "Did you mean `workspace`?"),
        ('[env.qa.mcp_urls]\nprod = "https://x.example"', 2, "not a URL"),
        ('[env.qa.mcp_urls]\n"https://x.example" = 1', 2, "text"),
        ("[env.qa]\nworkspace = team", 2, "not valid TOML"),
        ("version = 2\nother = 1", 1, "dago update"),
    ],
)
def test_a_bad_dago_toml(root, errors, text, line, words):
    [problem] = errors(write_files(root, {"../dago.toml": text}), "qa")
    assert (problem.path, problem.line) == ("../dago.toml", line)
    assert words in problem.message + problem.fix
