"""What dago.toml demands before a deploy to an environment."""

import pytest

import dago_cli
from tests.support import faults
from tests.support.projects import clone, commit, edit_agent, git, make_project, write_files
from tests.support.registry import register, tools_json

pytestmark = pytest.mark.slow

PRODUCTION, STAGING = ("--env", "production"), ("--env", "staging")
PROTECTED = "[env.production]\nprotected = true\n"
AFTER = '[env.staging]\n[env.production]\nafter = "staging"\n'


def refused(dago, served, *args):
    """The code with which `plan` and `deploy` both refuse, before any write."""
    served.requests.clear()
    plan = dago("plan", "--check", "--json", *args).exits(4).json
    error = dago("deploy", "--yes", "--json", *args).exits(4).json["error"]
    assert (plan["verdict"], plan["guards"][0]["code"]) == ("refused", error["code"])
    assert served.writes == []
    return error


@pytest.fixture
def protected(dago, served, project):
    git(project, "init")
    commit(project, {"dago.toml": PROTECTED})
    dago("deploy", *PRODUCTION).ok()
    return project


def test_require_env_stops_a_deploy_and_an_adoption_with_none(dago, served, project):
    write_files(project, {"dago.toml": "require_env = true\n[env.staging]\n"})
    assert "staging" in refused(dago, served)["hint"]
    for args in (["adopt"], ["deploy", "--all"], ["deploy", "--break-glass", "now"]):
        assert dago(*args, "--json").exits(4).json["error"]["code"] == "env_required"
    dago("deploy", *STAGING).ok()


def test_a_broken_file_stops_a_deploy_without_env_too(dago, served, project):
    write_files(project, {"dago.toml": "\n[env.staging\n"})
    assert "dago.toml:2" in dago("deploy").exits(1).stderr
    assert served.writes == []


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[env.a]\nafter = "b"\n[env.b]\nafter = "a"\n', "after itself"),
        ('[env.a]\nprotected = "yes"\n', "protected"),
        ('repository = "acme/agents x"\n[env.a]\n', "cannot name a repository"),
    ],
)
def test_a_wrong_guard_is_reported(dago, project, text, complaint):
    write_files(project, {"dago.toml": text})
    assert complaint in dago("validate", "--env", "a").exits(1).stderr


@pytest.mark.parametrize("path", ["AGENTS.md", "skills/greet/new.md", "agent.production.json"])
def test_protected_refuses_what_is_not_committed(dago, served, protected, path):
    write_files(protected, {path: '{"description": "Uncommitted."}'})
    assert path in refused(dago, served, *PRODUCTION)["message"]
    commit(protected)
    write_files(protected, {"notes.txt": "Not deployed."})
    dago("deploy", *PRODUCTION).ok()


def test_protected_refuses_a_removal_that_is_not_committed(dago, served, protected):
    (protected / "skills/greet/SKILL.md").unlink()
    (protected / "skills/greet").rmdir()
    assert "skills/greet" in refused(dago, served, *PRODUCTION)["message"]


def test_protected_refuses_a_folder_outside_git(dago, served, project):
    write_files(project, {"dago.toml": PROTECTED})
    assert refused(dago, served, *PRODUCTION)["code"] == "uncommitted"


def test_a_stale_clone_cannot_undo_a_newer_deploy(dago, served, protected, tmp_path):
    stale = clone(protected, tmp_path / "stale")
    commit(protected, {"AGENTS.md": "A newer rule.\n"})
    dago("deploy", *PRODUCTION).ok()
    assert refused(dago, served, *PRODUCTION, "--dir", stale)["code"] == "behind_live"
    dago("rollback", *PRODUCTION, "--dir", stale, "--yes").ok()


def test_a_shallow_clone_says_how_to_fetch_enough(dago, served, protected, tmp_path):
    commit(protected, {"AGENTS.md": "New.\n"})
    shallow = clone(protected, tmp_path / "shallow", "--depth", "1")
    assert "--unshallow" in refused(dago, served, *PRODUCTION, "--dir", shallow)["hint"]
    git(shallow, "fetch", "--unshallow")
    dago("deploy", *PRODUCTION, "--dir", shallow).ok()


def test_a_live_deploy_with_no_commit_needs_overwrite(dago, served, project):
    write_files(project, {"dago.toml": "[env.production]\n"})
    dago("deploy", *PRODUCTION).ok()
    git(project, "init")
    commit(project, {"dago.toml": PROTECTED, "AGENTS.md": "New.\n"})
    assert refused(dago, served, *PRODUCTION)["code"] == "uncommitted_live"
    dago("deploy", *PRODUCTION, "--overwrite").ok()


def test_a_risk_needs_a_confirmation(dago, served, protected):
    edit_agent(protected, model="openai:other")
    commit(protected)
    assert "asks about these risks" in dago("plan", *PRODUCTION).ok().stdout
    assert "New model" in dago("deploy", *PRODUCTION).exits(4).stderr
    dago("deploy", *PRODUCTION, "--all", input="n\n", terminal=True).exits(4)
    dago("deploy", *PRODUCTION, "--yes").ok()


def test_break_glass_passes_the_guards_and_stays_in_history(dago, served, protected, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTOR", "on-call")
    write_files(protected, {"AGENTS.md": "A hot fix.\n"})
    dago("deploy", *PRODUCTION, "--break-glass", " ").exits(2)
    assert "not committed" in dago("deploy", *PRODUCTION, "--break-glass", "Outage").ok().stderr
    entry = dago("history", *PRODUCTION, "--json").ok().json["history"][0]
    assert (entry["break_glass"], entry["by"]) == ("Outage", "on-call")
    assert "break-glass: Outage" in dago("history", *PRODUCTION).ok().stdout
    served.edit(served.agents[0].id, {"AGENTS.md": "Theirs.\n"})
    error = dago("deploy", *PRODUCTION, "--break-glass", "Again", "--json").exits(4).json["error"]
    assert error["code"] == "drift"


def test_break_glass_passes_a_lock_that_cannot_be_checked(dago, served, project):
    url = "https://tools.example/mcp"
    register(served, "tools", url)
    lock = '{"schema_version": 1, "tools": []}'
    write_files(project, {"tools.json": tools_json(url, "search"), "tools.lock": lock})
    faults.at(served, lambda r: r.route == "/mcp/tools", faults.answer(502), times=99)
    assert "--break-glass" in dago("deploy", "--detach").exits(1).stderr
    dago("deploy", "--detach", "--break-glass", "MCP outage").ok()


@pytest.fixture
def staged(served, good):
    overlay = {"description": "Only in production."}
    write_files(good, {"dago.toml": AFTER, "agent.production.json": overlay})
    return good


def test_after_needs_the_same_content_to_have_passed_there(dago, served, staged):
    assert "not deployed there" in refused(dago, served, *PRODUCTION)["message"]
    dago("deploy", *STAGING).ok()
    error = refused(dago, served, *PRODUCTION)
    assert "has not passed" in error["message"]
    assert "`dago deploy --verify --env staging`" in error["hint"]
    dago("deploy", *STAGING, "--verify").ok()
    dago("deploy", *PRODUCTION, "--all").ok()
    write_files(staged, {"AGENTS.md": "Follow the policy, and more.\n"})
    assert "other content" in refused(dago, served, *PRODUCTION)["message"]


def test_after_needs_a_check_to_have_run(dago, served, staged):
    (staged / "checks.toml").unlink()
    dago("deploy", *STAGING, "--verify").ok()
    assert "at least one check" in refused(dago, served, *PRODUCTION)["message"]


def test_after_does_not_trust_an_agent_that_was_edited(dago, served, staged):
    agent_id = dago("deploy", *STAGING, "--verify", "--json").ok().json["agent_id"]
    served.edit(agent_id, {"AGENTS.md": "Edited.\n"})
    assert "edited outside dago" in refused(dago, served, *PRODUCTION)["message"]


def test_after_reads_the_workspace_of_the_earlier_environment(dago, served, staged):
    write_files(staged, {"dago.toml": AFTER.replace("]\n", ']\nworkspace = "local"\n', 1)})
    dago("deploy", *STAGING, "--verify").ok()
    dago("deploy", *PRODUCTION).ok()
    assert [agent.name for agent in served.agents] == ["helper-production"]
    write_files(staged, {"dago.toml": AFTER.replace("]\n", ']\nworkspace = "gone"\n', 1)})
    dago("plan", *PRODUCTION, "--check").ok()
    write_files(staged, {"AGENTS.md": "New.\n"})
    assert "cannot be read" in refused(dago, served, *PRODUCTION)["message"]
    dago("deploy", *PRODUCTION, "--break-glass", "Staging is down").ok()


def test_the_python_api_keeps_the_guards(served, staged):
    staging, production = (dago_cli.load_project(env=env) for env in ("staging", "production"))
    with dago_cli.open_workspace() as remote, dago_cli.open_workspace("local") as local:
        dago_cli.deploy_project(staging, local, verify=True)
        with pytest.raises(dago_cli.RefusedError, match="not deployed there"):
            dago_cli.deploy_project(production, remote)
        assert dago_cli.deploy_project(production, remote, after=local).changed


def test_the_wrong_workspaces_advice_works_for_a_named_one(dago, served, tmp_path):
    wanted = "11111111-1111-4111-8111-111111111111"
    make_project(tmp_path, {"dago.toml": f'[env.staging]\nworkspace_id = "{wanted}"\n'})
    dago("config", "set", "workspaces.team.endpoint", served.endpoint).ok()
    dago("config", "set", "workspaces.team.api_key_env", "LANGSMITH_API_KEY").ok()
    hint = dago("plan", *STAGING, "-w", "team", "--json").exits(4).json["error"]["hint"]
    dago(*hint.split("`")[1].split()[1:]).ok()
    dago("plan", *STAGING, "-w", "team").ok()


def test_diff_compares_two_live_environments(dago, served, project):
    write_files(project, {"dago.toml": "[env.staging]\n[env.production]\n"})
    dago("deploy", *PRODUCTION).ok()
    assert "--env staging" in dago("diff", "production", "staging").exits(1).stderr
    dago("deploy", *STAGING).ok()
    assert "hold the same" in dago("diff", "production", "staging").ok().stdout
    write_files(project, {"AGENTS.md": "New.\n"})
    edit_agent(project, description="New.")
    dago("deploy", *STAGING).ok()
    result = dago("diff", "production", "staging", "--json").ok().json
    assert result["settings"] == [{"key": "description", "old": "Helps.", "new": "New."}]
    assert "+New." in result["files"][0]["diff"]
    stat = dago("diff", "production", "staging", "--stat").ok().stdout
    assert ("~ AGENTS.md" in stat, "+New." in stat) == (True, False)
