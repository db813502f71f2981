"""A check never sends a call that it forbids, wherever it runs."""

import pytest

from tests.support.checks import lock, toml
from tests.support.model_server import Call, call, delegate, steps
from tests.support.projects import edit_agent, git, make_project, write_files
from tests.support.running import by_role, deployed, gated_tools, register, tools_json

NEVER = {"checks.toml": toml(a='never_calls = ["search"]')}
CALLED = ["The agent called search."]
SCRIPTS = {
    "agent": steps(call("search"), "Done."),
    "subagent": by_role(steps(delegate("general-purpose"), "Done."), steps(call("search"), "Ok.")),
}


@pytest.fixture
def draft(dago, home, model, mcp, tmp_path):
    """Call it to test a draft with `search`, a gated `send`, and these files."""
    root = make_project(tmp_path / "shop", {"AGENTS.md": "MAIN", **gated_tools(mcp)})

    def test(files, *options):
        return dago("test", "--draft", "--dir", write_files(root, files), "--json", *options)

    test.root = root
    return test


@pytest.mark.parametrize("caller", SCRIPTS)
def test_a_draft_holds_the_call_back(draft, model, mcp, caller):
    model.script = SCRIPTS[caller]
    (check,) = draft(NEVER, "--repeat", 3).exits(5).json["checks"]
    assert [attempt["failures"] for attempt in check["attempts"]] == [CALLED] * 3
    assert check["judged"] and mcp.calls == []


def test_only_the_forbidden_arguments_in_the_forbidding_turn_are_held_back(draft, model, mcp):
    model.play(lambda ask: call("search", query=ask.prompt), "Done.")
    rule = 'never_calls = [{name = "search", args = {query = "x"}}]'
    turns = [("x", ""), ("y", rule), ("x", ""), ("x", rule)]
    text = "".join(f'[[check.turn]]\nprompt = "{prompt}"\n{rules}\n' for prompt, rules in turns)
    (check,) = draft({"checks.toml": f'[[check]]\nname = "a"\n{text}'}).exits(5).json["checks"]
    assert check["failures"] == ['Turn 4: The agent called search with {"query": "x"}.']
    assert [args["query"] for _, args in mcp.calls] == ["x", "y", "x"]


@pytest.mark.parametrize(
    ("forbidden", "sent"),
    [("9", "9"), ("9", "09"), ('"9"', 9), ("true", "Yes"), ("true", 1), ("[9]", '["9"]')],
)
def test_a_value_that_a_server_would_convert_is_held_back(draft, model, mcp, forbidden, sent):
    model.play(call("search", order=8), call("search", order=sent), "Done.")
    rule = f'never_calls = [{{name = "search", args = {{order = {forbidden}}}}}]'
    draft({"checks.toml": toml(a=rule)}).exits(5)
    assert mcp.calls == [("search", {"order": 8})]


def test_texts_that_spell_one_number_are_still_two_values(draft, model):
    model.play(call("search", version="1.1"), "Done.")
    rule = 'never_calls = [{name = "search", args = {version = "1.10"}}]'
    draft({"checks.toml": toml(a=rule)}).ok()


def test_a_check_reads_all_that_was_said_and_counts_only_calls_that_were_made(draft, model):
    model.play(["Have a voucher.", Call("search", "{order: 7}")], "Bye.")
    files = {"checks.toml": toml(a='not_contains = ["voucher"]', b='calls = ["search"]')}
    checks = draft(files).exits(5).json["checks"]
    assert [check["failures"] for check in checks] == [
        ['A message before the reply contains "voucher".'],
        ["The agent did not call search."],
    ]


@pytest.mark.slow
def test_a_draft_that_cannot_reach_its_server_proves_nothing(draft, model, mcp):
    mcp.required_headers = {"X-Key": "only the workspace has it"}
    model.play(call("search"), "I cannot look that up.")
    files = lock(mcp, search="", send="") | {"checks.toml": toml(a='never_calls = ["send"]')}
    (check,) = draft(files).exits(5).json["checks"]
    assert not check["judged"]


@pytest.mark.parametrize(
    ("kind", "caller"),
    [
        ("local", "agent"),
        ("hosted", "agent"),
        pytest.param("serve", "agent", marks=pytest.mark.slow),
        *(
            pytest.param(k, "subagent", marks=pytest.mark.slow)
            for k in ("local", "serve", "hosted")
        ),
    ],
)
def test_a_deployed_agent_never_gets_to_send_it(dago, request, model, mcp, tmp_path, kind, caller):
    place = ("-w", "local") if kind == "local" else ()
    if kind == "local":
        request.getfixturevalue("local")
    else:
        served = request.getfixturevalue("own_server" if kind == "serve" else "served")
        register(served.workspace, mcp)
    project = deployed(dago, tmp_path / "p", gated_tools(mcp) | NEVER, *place)
    model.script = SCRIPTS[caller]
    write_files(project, {"AGENTS.md": "MAIN, edited"})
    for command in (["test"], ["deploy", "--verify"]):
        (check,) = dago(*command, "--dir", project, *place, "--json").exits(5).json["checks"]
        assert (check["failures"], mcp.calls) == (CALLED, [])
        assert "search was not made" in check["notes"][-1]
        assert any("as a draft" in note for note in check["notes"]) == (kind == "hosted")
    assert "edited" not in model.asks[0].system  # `test` is about what is deployed


@pytest.mark.slow
def test_a_gate_is_enough_on_a_hosted_service(dago, served, model, mcp, tmp_path):
    register(served.workspace, mcp)
    checks = {"checks.toml": toml(a='never_calls = ["send"]')}
    project = deployed(dago, tmp_path / "p", gated_tools(mcp) | checks)
    model.play(call("send"), "Done.")
    (check,) = dago("test", "--dir", project, "--json").exits(5).json["checks"]
    assert check["thread_id"] and mcp.calls == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "forbidden", "asked", "failure"),
    [
        ("state", "write_file", "write_file", "The agent called write_file."),
        ("sandbox", "execute", "execute", "The agent called execute."),
        ("sandbox", "execute", "ls", None),
        ("sandbox", "write_file", "execute", "Could not judge. The agent needs its sandbox"),
    ],
)
def test_a_hosted_services_own_tool_is_held_back_too(
    dago, served, model, tmp_path, monkeypatch, backend, forbidden, asked, failure
):
    monkeypatch.setattr(
        "dago_cli.runtime.sandbox.bubblewrap.sandbox_problem", lambda: "There is none."
    )
    root = make_project(tmp_path / "p", {"checks.toml": toml(a=f'never_calls = ["{forbidden}"]')})
    edit_agent(root, backend={"type": backend})
    dago("deploy", "--dir", root).ok()
    served.requests.clear()
    model.play(call(asked, command="true"), "Done.")
    (check,) = dago("test", "--dir", root, "--json").exits(5 if failure else 0).json["checks"]
    assert "".join(check["failures"]).startswith(failure or "") and served.writes == []
    assert ("execute" in model.asks[0].tools) == (backend == "sandbox")


def test_without_a_draft_the_check_is_not_run_at_all(
    dago, served, model, mcp, tmp_path, monkeypatch
):
    register(served.workspace, mcp)
    project = deployed(dago, tmp_path / "p", gated_tools(mcp) | NEVER)
    monkeypatch.delenv("OPENAI_API_KEY")
    served.requests.clear()
    (check,) = dago("test", "--dir", project, "--json").exits(5).json["checks"]
    assert not check["judged"] and "OPENAI_API_KEY" in check["failures"][0]
    assert served.writes == []


@pytest.mark.parametrize(
    ("caller", "today"),
    [
        ("agent", ["send"]),
        pytest.param("subagent", ["send"], marks=pytest.mark.slow),
        pytest.param("agent", [], marks=pytest.mark.slow),
    ],
)
def test_an_earlier_revision_keeps_todays_gates(draft, model, mcp, caller, today):
    write_files(draft.root, {"tools.json": tools_json(mcp, "search", "send")})
    for command in (["init"], ["add", "-A"], ["commit", "-m", "No gate"]):
        git(draft.root, *command)
    sends = steps(call("search"), call("send"), "Done.")
    delegates = by_role(steps(delegate("general-purpose"), "Done."), sends)
    model.script = sends if caller == "agent" else delegates
    files = {
        "tools.json": tools_json(mcp, "search", *today, gates=today),
        "checks.toml": toml(a=""),
    }
    (then,) = draft(files, "--against", "HEAD").json["against"]["checks"]
    assert then["status"] == "paused" and mcp.calls == [("search", {})] * 2
