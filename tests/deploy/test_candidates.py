"""`--verify` and `--canary` on dago's own workspace, in process and served."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

import dago_cli
from dago_cli.core.errors import AuthError
from dago_cli.deploy import follow, verdict
from tests.support import cli, faults
from tests.support.checks import toml
from tests.support.mcp_server import McpTestServer
from tests.support.model_server import Failure, call, steps
from tests.support.projects import commit, edit_agent, git, make_project, spoil, write_files
from tests.support.rollouts import deploying, stage
from tests.support.running import tools_json
from tests.support.schedules import DIGEST, schedules

pytestmark = pytest.mark.slow

KINDLY = {"AGENTS.md": "Follow the policy, kindly.\n"}


@pytest.fixture
def local(monkeypatch):
    monkeypatch.setenv("DAGO_WORKSPACE", "local")


@pytest.fixture(params=["local", "own_server"])
def own(request):
    return request.getfixturevalue(request.param)


def result(dago, *arguments, code=0):
    return dago(*arguments, "--json").exits(code).json


def live(dago):
    timed = result(dago, "schedules", "list")["schedules"]
    return result(dago, "status")["workspace_revision"], [each["name"] for each in timed]


@contextmanager
def during_checks(monkeypatch, action):
    def run_checks(*args, real=verdict.run_checks, **kwargs):
        patch.undo()
        action()
        return real(*args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(verdict, "run_checks", run_checks)
        yield


def test_nobody_else_meets_a_change_before_it_has_passed(dago, own, good, monkeypatch):
    first, replies = result(dago, "deploy", "--verify"), []
    before = live(dago)
    spoil(write_files(good, schedules(DIGEST)))
    with dago_cli.open_workspace() as workspace:
        project = dago_cli.load_project(good)

        def ask():
            replies.append(dago_cli.run_agent(project, workspace, "Refunds?").response)

        with during_checks(monkeypatch, ask):
            failed = result(dago, "deploy", "--verify", code=5)
    assert (replies, live(dago)) == (["Only for 30 days."], before)
    assert (failed["revision"], failed["changed"]) == (first["revision"], False)
    assert result(dago, "deploy", code=4)["error"]["code"] == "failed_before"
    history = result(dago, "history")["history"]
    assert [entry["verification"] for entry in history] == ["failed", "passed"]
    assert history[0]["files"] == ["AGENTS.md", "schedules.toml"]

    write_files(good, KINDLY)
    passed, status = result(dago, "deploy", "--verify"), result(dago, "status")
    assert (status["revision"], status["verification"]) == (passed["deploy_id"], "passed")
    assert (status["state"], live(dago)[1]) == ("in_sync", ["morning digest"])


@pytest.mark.parametrize("is_first", [True, False])
def test_a_killed_verify_leaves_nothing_in_the_way(dago, local, good, monkeypatch, is_first):
    if not is_first:
        dago("deploy").ok()
    before = result(dago, "agents", "list")
    write_files(good, KINDLY)
    with during_checks(monkeypatch, sys.exit), pytest.raises(SystemExit):
        dago("deploy", "--verify")
    assert result(dago, "agents", "list") == before
    assert result(dago, "deploy")["changed"] and len(result(dago, "agents", "list")["agents"]) == 1


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_a_cancelled_verify_deploys_nothing(dago, own_server, good):
    dago("deploy").ok()
    before = live(dago)
    write_files(good, KINDLY)

    def cancel(request, forward):
        deploy.send_signal(signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            deploy.wait(0.5)
        return forward(request)

    faults.at(own_server, lambda request: request.route == "/threads", cancel)
    deploy = subprocess.Popen(cli.command_line("deploy", "--verify"), stderr=subprocess.PIPE)
    errors = deploy.communicate(timeout=90)[1].decode()
    assert (deploy.returncode, live(dago)) == (130, before) and "Nothing was deployed" in errors
    dago("deploy").ok()


def test_the_check_of_a_first_deploy_that_failed_can_be_read_but_not_continued(dago, own, good):
    spoil(good)
    thread = result(dago, "deploy", "--verify", code=5)["checks"][0]["thread_id"]
    assert "Sure!" in dago("threads", "show", thread).ok().stdout
    with dago_cli.open_workspace() as workspace, pytest.raises(dago_cli.DagoError) as refused:
        agent_id = workspace.runs.thread(thread).agent_id
        list(workspace.runs.send(thread, agent_id, "More.", timeout=30))
    assert refused.value.code == "candidate_gone"


def test_only_a_deploy_key_reaches_a_candidate_or_sends_mocks(dago, own_server, good):
    agent_id = result(dago, "deploy")["agent_id"]
    revision = stage(own_server.workspace, agent_id, deploying("New.")).revision
    with own_server.connect() as deployer, own_server.connect(own_server.add_key("run")) as runner:
        thread = deployer.runs.on_candidate(revision, {}).create_thread(agent_id)
        with pytest.raises(AuthError):
            runner.runs.on_candidate(revision, {}).create_thread(agent_id)
        with pytest.raises(AuthError):
            list(runner.runs.send(thread, agent_id, "Hello.", timeout=30))
        with pytest.raises(dago_cli.DagoError, match="takes mocks"):
            body = {"agent_id": agent_id, "test": True, "mocking": {"only_mocks": True}}
            deployer.session.request("POST", "threads", body=body)


def test_what_could_not_be_judged_may_still_be_deployed(dago, local, good, model):
    dago("deploy").ok()
    write_files(good, KINDLY)
    model.play(Failure("The account is locked.", 403))
    dago("deploy", "--verify").exits(5)
    dago("deploy").ok()


def test_checking_what_is_live_records_the_result_on_it(dago, local, good, model):
    revision = result(dago, "deploy")["revision"]
    for code, verification in ((0, "passed"), (5, "failed")):
        assert not result(dago, "deploy", "--verify", code=code)["changed"]
        status = result(dago, "status")
        assert (status["revision"], status["verification"]) == (revision, verification)
        model.play("Sure!")


def test_a_deploy_that_comes_during_the_checks_stays(dago, local, good, monkeypatch):
    dago("deploy").ok()
    edit_agent(good, description="Later.")
    later = dago_cli.load_project(good)
    edit_agent(good, description="Checked.")
    with (
        dago_cli.open_workspace() as workspace,
        during_checks(monkeypatch, lambda: dago_cli.deploy_project(later, workspace)),
    ):
        assert result(dago, "deploy", "--verify", code=4)["error"]["code"] == "overtaken"
        assert workspace.agents.list()[0].settings["description"] == "Later."


def test_a_candidate_takes_mocks_through_its_approvals(dago, own, good, model):
    with McpTestServer() as mcp:
        mcp.set_tool("refund")
        dago("mcp-servers", "add", mcp.url).ok()
        tools = {
            "tools": [{"name": "refund", "mcp_server_url": mcp.url}],
            "interrupt_config": {f"{mcp.url}::refund": True},
        }
        mocked = toml(a='mock.refund = ["one", "two"]\ncontains = ["one two"]')
        write_files(good, {"tools.json": tools, "checks.toml": mocked})
        model.script = steps(call("refund"), call("refund"), lambda ask: " ".join(ask.results))
        (check,) = result(dago, "deploy", "--verify")["checks"]
        assert check["thread_id"] and not any("draft" in note for note in check["notes"])

        del tools["interrupt_config"]
        write_files(good, {"tools.json": tools, "checks.toml": toml(a="only_mocks = true")})
        (check,) = result(dago, "deploy", "--verify", code=5)["checks"]
        assert check["judged"] and "has no mock" in check["failures"][0]
        assert mcp.calls == []


def test_a_canary_keeps_other_changes_out_until_it_is_rolled_back(dago, own, good, model, tmp_path):
    first = result(dago, "deploy", "--canary", "100")
    assert (first["action"], first["rollout"]) == ("created", None)
    write_files(good, KINDLY)
    dago("plan", "--out", tmp_path / "saved.plan").ok()
    canary = ("deploy", "--canary", "100", "--plan", tmp_path / "saved.plan")
    started = result(dago, *canary)
    assert (started["action"], started["revision"]) == ("canary", first["revision"])
    thread = result(dago, "run", "Hello.")["thread_id"]
    assert "kindly" in model.asks[-1].system

    for again in (canary, ("deploy",)):
        same = result(dago, *again)
        assert (same["changed"], same["rollout"]) == (False, started["rollout"])
    assert "keeps its share" in dago("deploy", "--canary", "5").ok().stderr
    assert result(dago, "status")["rollout"]["revision"] == started["deploy_id"]
    dago("plan", "--check").ok()
    assert "candidate" in dago("pull").ok().stderr and "kindly" in (good / "AGENTS.md").read_text()
    write_files(good, {"AGENTS.md": "Follow the policy, sternly.\n"})
    assert result(dago, "deploy", "--overwrite", code=4)["error"]["code"] == "rollout_running"

    back = result(dago, "rollback", "--yes")
    assert (back["revision"], back["rollout"]["state"]) == (first["revision"], "aborted")
    dago("run", "--thread", thread, "Again.").ok()
    assert "kindly" not in model.asks[-1].system
    write_files(good, KINDLY)
    assert result(dago, "deploy", "--canary", "5", code=4)["error"]["code"] == "rolled_back"
    assert back["rollout"]["reason"] in dago("history").ok().stdout
    assert "never went live" in dago("rollback", started["deploy_id"]).exits(1).stderr


def test_a_rollout_and_its_abort_hold_up_no_other_agent(dago, local, model, tmp_path):
    def deploy_all(*options, code=0):
        write_files(other, {"AGENTS.md": f"Help {os.urandom(4).hex()}.\n"})
        commit(tmp_path)
        return result(dago, "deploy", "--all", *options, code=code)["projects"]

    tried, other = (make_project(tmp_path / name, name=name) for name in "ab")
    git(tmp_path, "init")
    deploy_all()
    git(tmp_path, "switch", "-c", "kindly")
    commit(tried, KINDLY)
    agent_id = result(dago, "deploy", "--dir", tried, "--canary", "10")["agent_id"]
    git(tmp_path, "switch", "-")
    for options in ((), ("--verify",)):
        a, b = deploy_all(*options)
        assert (a["action"], a["rollout"], b["action"]) == ("unchanged", None, "updated")
    unchanged = dago("deploy", "--dir", tried, "--canary", "10", "--wait").ok()
    assert "rollout abort" in unchanged.stderr

    git(tmp_path, "merge", "--no-edit", "kindly")
    git(tmp_path, "revert", "--no-edit", "kindly")
    a, b = deploy_all(code=4)
    assert (a["error"]["code"], b["action"]) == ("rollout_running", "updated")

    dago("rollout", "abort", "--agent", agent_id).ok()
    write_files(tried, KINDLY)
    a, b = deploy_all(code=4)
    assert (a["error"]["code"], b["action"]) == ("rolled_back", "updated")


def test_a_monitor_of_a_tool_that_the_agent_lacks_starts_no_rollout(dago, local, good):
    dago("deploy").ok()
    monitor = '[[monitor]]\nname = "m"\nnever_calls = ["refnud"]\n'
    write_files(good, KINDLY | {"checks.toml": monitor})
    assert "refnud" in dago("deploy", "--canary", "10").exits(5).stderr
    assert result(dago, "rollout", "status")["state"] == "none"


def test_a_call_that_waited_on_the_candidate_is_not_made_if_the_live_agent_lacks_the_tool(
    dago, local, good, model
):
    with McpTestServer() as mcp:
        mcp.set_tool("refund")
        dago("mcp-servers", "add", mcp.url).ok()
        dago("deploy").ok()
        tools = {
            "tools": [{"name": "refund", "mcp_server_url": mcp.url}],
            "interrupt_config": {f"{mcp.url}::refund": True},
        }
        write_files(good, {"tools.json": tools})
        dago("deploy", "--canary", "100").ok()
        model.script = steps(call("refund"), "Done.")
        thread = result(dago, "run", "Refund me.", code=6)["thread_id"]
        dago("rollback", "--yes").ok()
        dago("run", "--thread", thread, "--approve").ok()
        assert mcp.calls == []


def test_a_server_that_only_the_candidate_uses_is_in_use(dago, own, good):
    with McpTestServer() as mcp:
        mcp.set_tool("search")
        dago("mcp-servers", "add", "--name", "new", mcp.url).ok()
        dago("deploy").ok()
        write_files(good, {"tools.json": tools_json(mcp, "search")})
        dago("deploy", "--canary", "100").ok()
    delete = ("mcp-servers", "delete", "new", "--yes")
    assert result(dago, *delete, code=4)["error"]["code"] == "server_in_use"
    dago(*delete, "--force").ok()
    hint = result(dago, "run", "Hello.", code=1)["error"]["hint"]
    assert "mcp-servers add" in hint and "-w local" not in hint


def test_a_new_name_is_a_risk_since_applications_call_by_name(dago, own, good):
    dago("deploy").ok()
    edit_agent(good, name="desk")
    [risk] = result(dago, "plan")["risks"]
    assert "must call desk" in risk


def test_the_next_environment_is_led_to_the_promotion(dago, local, good):
    write_files(good, {"dago.toml": '[env.first]\n[env.second]\nafter = "first"\n'})
    dago("deploy", "--env", "first").ok()
    write_files(good, KINDLY)
    dago("deploy", "--env", "first", "--canary", "10").ok()
    hint = result(dago, "deploy", "--env", "second", code=4)["error"]["hint"]
    assert "dago rollout promote --env first" in hint
    dago("rollout", "promote", "--env", "first", "--yes").ok()
    dago("deploy", "--env", "second").ok()


@pytest.mark.parametrize("every", [(), ("--all",)])
@pytest.mark.parametrize(("end", "code"), [("promote", 0), ("abort", 5)])
def test_wait_follows_to_the_end(dago, local, good, monkeypatch, end, code, every):
    first = result(dago, "deploy")
    write_files(good, KINDLY)
    with dago_cli.open_workspace() as workspace:
        ending = getattr(workspace.rollouts, end)
        monkeypatch.setattr(follow, "sleep", lambda seconds: ending(first["agent_id"]))
        ended = result(dago, "deploy", "--canary", "10", "--wait", *every, code=code)
    ended = ended["projects"][0] if every else ended
    assert ended["rollout"]["state"] == ("aborted" if code else "promoted")
    assert ended["revision"] == (first["revision"] if code else ended["deploy_id"])


def test_a_lost_reply_starts_one_rollout(dago, own_server, good):
    dago("deploy").ok()
    write_files(good, KINDLY)
    for ending in ("/candidates", "/start"):
        faults.at(own_server, lambda r, ending=ending: r.route.endswith(ending), faults.drop_reply)
    started = result(dago, "deploy", "--canary", "10")
    history = result(dago, "history")["history"]
    assert [entry["rollout"] for entry in history] == [started["rollout"], None]


def test_a_hosted_service_refuses_a_canary_before_any_write(dago, served, good):
    assert result(dago, "deploy", "--canary", "10", code=1)["error"]["code"] == "unsupported"
    assert served.writes == []


@pytest.mark.parametrize("options", [("--wait",), ("--promote-after", "5"), ("--canary", "0")])
def test_wrong_options(dago, good, options):
    assert "--canary" in dago("deploy", *options).exits(2).stderr
