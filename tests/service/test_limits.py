"""`limits` in agent.json, from the project to the end of a run."""

import asyncio

import pytest

from dago_cli.core.limits import Limits, raised_limits
from dago_cli.core.prices import priced
from dago_cli.core.schedules import Schedule
from dago_cli.core.usage import Tokens
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.runtime.middleware import steps as harness_steps
from dago_cli.service.store import daily_costs
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.webhooks import WebhookStore
from dago_cli.system.tasks import each
from tests.support.model_apis import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.model_server import Edited, call, delegate, steps
from tests.support.projects import edit_agent, make_project, write_files
from tests.support.receiver import Receiver
from tests.support.running import add_agent, by_role, gated_tools

CALL = priced(Tokens("openai:gpt-5.5", INPUT_TOKENS, OUTPUT_TOKENS)).cost
SCOUT = {"subagents/scout/AGENTS.md": "SCOUT", "subagents/scout/agent.json": {"description": "A."}}


@pytest.fixture
def project(local, mcp, tmp_path, monkeypatch):
    root = make_project(tmp_path / "helper", {"AGENTS.md": "MAIN", **gated_tools(mcp), **SCOUT})
    monkeypatch.chdir(root)
    monkeypatch.setenv("DAGO_WORKSPACE", "local")
    return root


@pytest.fixture
def deploy(dago, project):
    def with_limits(**limits):
        edit_agent(project, limits=limits or None)
        dago("deploy", "--yes").ok()

    return with_limits


@pytest.fixture(params=[(), ("--draft",)], ids=["deployed", "draft"])
def where(request):
    return request.param


def limit_of(result):
    error = result.exits(124).json["error"]
    assert f"limits.{error['code']}" in error["message"]
    return error["code"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "value"), [("max_steps", 3), ("max_cost", 2.5 * CALL)])
def test_a_subagent_spends_from_the_same_limit(dago, deploy, model, where, name, value):
    deploy(**{name: value})
    model.script = by_role(steps(delegate("scout")), steps(call("search", query="q")))
    assert limit_of(dago("run", "Go.", "--json", *where)) == name
    assert len(model.asks) == 3


@pytest.mark.slow
@pytest.mark.parametrize(("name", "value"), [("max_steps", 2), ("max_cost", 1.5 * CALL)])
def test_the_count_goes_on_through_approvals_and_not_past_a_prompt(
    dago, deploy, model, name, value
):
    deploy(**{name: value})
    model.play(call("send", query="q"))
    on = ("--thread", dago("run", "Go.", "--json").exits(6).json["thread_id"], "--json")
    pause = dago("run", "--approve", *on).exits(6).json["pause_id"]
    assert limit_of(dago("run", "--approve", "--pause", pause, *on)) == name
    assert len(model.asks) == 2
    model.play(call("search", query="q"), "Done.")
    assert dago("run", "Again.", *on).ok().json["response"] == "Done."


@pytest.mark.slow
def test_a_drafts_count_goes_on_through_approvals(dago, deploy, model):
    deploy(max_cost=1.5 * CALL)
    model.play(call("send", query="q"))
    dago("run", "Go.", "--draft", input="y\ny\ny\n", terminal=True).exits(124)
    assert len(model.asks) == 2


@pytest.mark.slow
def test_a_run_is_stopped_in_mid_call_when_its_time_is_up(dago, deploy, model, mcp, where):
    async def never(arguments):
        await asyncio.sleep(30)

    mcp.set_tool("search", result=never)
    deploy(max_seconds=0.5)
    model.play(call("search", query="q"), "Done.")
    assert limit_of(dago("run", "Go.", "--json", *where)) == "max_seconds"


@pytest.mark.slow
def test_max_steps_replaces_the_default_and_a_caller_can_only_lower_it(
    dago, deploy, model, where, monkeypatch
):
    monkeypatch.setattr(harness_steps, "DEFAULT_STEPS", 1)
    monkeypatch.setattr("dago_cli.ops.conversation.DEFAULT_STEPS", 1)
    deploy(max_steps=3)
    model.play(call("search", query="q"))
    for options, calls in (((), 3), (("--max-steps", 2), 2), (("--max-steps", 9), 3)):
        model.asks.clear()
        dago("run", "Go.", *options, *where).exits(124)
        assert len(model.asks) == calls


@pytest.mark.slow
def test_a_model_that_reports_no_tokens_does_not_escape_a_cost_limit(dago, deploy, model):
    deploy(max_cost=1)
    model.play(Edited("Hi.", lambda events: [e for e in events if b'"usage"' not in e]))
    assert "reported no tokens" in dago("run", "Go.").exits(1).stderr


@pytest.mark.slow
def test_a_spent_day_stops_runs_and_is_told_once(dago, local, deploy, model):
    store = WebhookStore(local.database, Sealer([]))
    with Receiver() as receiver:
        store.add(receiver.url, ["agent.limit_reached"], "standard")
    deploy()
    dago("run", "This counts, though there is no limit yet.").ok()
    deploy(daily_cost=3.5 * CALL)
    dago("run", "Hi.").ok()
    model.play(call("search", query="q"))
    for _ in range(3):
        assert limit_of(dago("run", "Loop.", "--json")) == "daily_cost"
    assert (len(model.asks), store.all()[0].waiting) == (4, 1)
    assert "`daily_cost` is spent" in dago("status").ok().stdout

    model.play("Hi.")
    deploy(daily_cost=4.5 * CALL)
    assert dago("status", "--json").ok().json["health"]["day_spent"] is False
    dago("run", "Hi.").ok()
    assert store.all()[0].waiting == 2
    dago("run", "Hi.").exits(124)
    with local.database.write() as db:
        db.execute("UPDATE daily_costs SET day = '2000-01-01'")
        db.execute("UPDATE runs SET created_at = '2000-01-01T00:00:00.000000Z'")
    dago("run", "A new day.").ok()


@pytest.mark.slow
def test_a_day_counts_the_runs_of_a_revision_that_had_no_limit(dago, deploy, model):
    for limits in ({"daily_cost": 1.5 * CALL}, {}):
        deploy(**limits)
        dago("run", "Hi.").ok()
    deploy(daily_cost=1.5 * CALL)
    assert limit_of(dago("run", "Hi.", "--json")) == "daily_cost"


@pytest.mark.slow
@pytest.mark.parametrize(
    "unpriced",
    [{"model": "openai:home-made"}, {"model_settings": {"fallback": "openai:home-made"}}],
)
def test_a_cost_limit_needs_the_price_of_every_model(dago, local, project, model, unpriced):
    write_files(project, {"subagents/scout/agent.json": {"description": "A.", **unpriced}})
    edit_agent(project, limits={"daily_cost": 5})
    assert "price of openai:home-made" in dago("deploy", "--yes").exits(1).stderr
    assert not local.agents.list()


@pytest.mark.slow
def test_a_plan_shows_a_raise_and_a_pull_brings_it_home(dago, project, deploy, tmp_path):
    deploy(max_cost=0.5, max_steps=9)
    edit_agent(project, limits={"max_cost": 2, "max_steps": 8})
    assert dago("plan", "--json").ok().json["risks"] == [
        "Limit raised: limits.max_cost goes from $0.50 to $2.00."
    ]
    agent = dago("status", "--json").json["agent_id"]
    dago("pull", agent, "--dir", tmp_path / "copy").ok()
    assert '"max_cost": 0.5' in (tmp_path / "copy" / "agent.json").read_text()


@pytest.mark.parametrize(
    ("old", "new", "risks"),
    [
        (Limits(), Limits(40, 60, 1, 5), 0),
        (Limits(40, 60, 1, 5), Limits(), 4),
        (Limits(40, 60, 1, 5), Limits(41, 60, 0.5, 5.01), 2),
        (Limits(), Limits(max_steps=501), 1),
        (Limits(max_steps=501), Limits(), 0),
    ],
)
def test_only_a_limit_that_allows_more_is_a_risk(old, new, risks):
    assert len(list(raised_limits(old, new))) == risks


@pytest.mark.parametrize(
    "limits", ['{"max_steps": 1.5}', '{"max_cost": 0}', '{"max_cost": NaN}', '{"cost": 1}', "5"]
)
def test_a_limit_that_makes_no_sense_is_an_error(dago, home, tmp_path, limits):
    root = make_project(tmp_path / "helper", {"agent.prod.json": f'{{"limits": {limits}}}'})
    assert "agent.prod.json" in dago("validate", "--dir", root, "--env", "prod").exits(1).stderr


@pytest.mark.slow
def test_langsmith_is_given_no_limit_that_it_would_ignore(dago, served, tmp_path):
    root = make_project(tmp_path / "helper", limits={"max_steps": 9})
    assert "cannot enforce `limits.max_steps`" in dago("deploy", "--dir", root).exits(1).stderr
    assert not served.agents


@pytest.mark.slow
def test_replicas_that_charge_at_once_lose_nothing_and_tell_once(home, postgres_url):
    with LocalWorkspace(postgres_url) as one, LocalWorkspace(postgres_url) as other:
        agent, store = add_agent(one), WebhookStore(one.database, Sealer([]))
        with Receiver() as receiver:
            store.add(receiver.url, (), "standard")
        spent = each(lambda w: daily_costs.charge(w.database, agent, 30, 1), [one, other] * 20)
        assert (sum(spent), store.all()[0].waiting) == (11, 1)


def test_a_schedule_skips_its_ticks_on_a_spent_day(local):
    agent = add_agent(local, **{"limits.daily_cost": 1})
    local.schedules.put(agent, Schedule(name="digest", cron="* * * * *", prompt="Sum up."))
    daily_costs.charge(local.database, agent, 1, 1)
    (live,) = local.schedules.list(agent)
    assert local.schedules.tick(live.id, live.next_run) == "skipped"


@pytest.mark.slow
def test_the_server_refuses_a_missing_price_that_its_client_cannot_see(
    dago, local, project, monkeypatch
):
    monkeypatch.setattr("dago_cli.runtime.models.refused_settings.refused_settings", lambda *_: ())
    edit_agent(project, model="openai:home-made", limits={"max_cost": 5})
    assert dago("deploy", "--json").exits(1).json["error"]["code"] == "no_price"
    assert not local.agents.list()
