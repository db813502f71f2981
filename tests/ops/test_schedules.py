"""Schedules are planned, deployed, pulled and rolled back with the agent, on every service."""

import dataclasses
import json

import pytest

from dago_cli.api import open_workspace
from dago_cli.core.schedules import Schedule
from dago_cli.deploy import apply, write_schedules
from dago_cli.project.load.loader import load_project
from tests.support import faults
from tests.support.claude.projects import MODEL
from tests.support.projects import edit_agent, make_project, write_files
from tests.support.schedules import DIGEST, SWEEP, schedules
from tests.support.waiting import until

pytestmark = pytest.mark.slow

LATER = DIGEST | {"cron": "0 9 * * 1-5"}
EDITED = DIGEST | {"prompt": "Someone's better prompt."}
OVER_HTTPS = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("served", "fleet", "claude")]

everywhere = pytest.mark.parametrize("timed", ["local", *OVER_HTTPS], indirect=True)
locally = pytest.mark.parametrize("timed", ["local"], indirect=True)
on_fleet = pytest.mark.parametrize("timed", OVER_HTTPS[1:2], indirect=True)


class Timed:
    """A project with DIGEST. Call it to run dago on that."""

    def __init__(self, dago, root, workspace, options):
        self.root, self.workspace, self._dago, self._options = root, workspace, dago, options

    def __call__(self, *args, folder=None):
        return self._dago(*args, "--dir", folder or self.root, *self._options)

    def deploy(self, *tables, flags=()):
        write_files(self.root, schedules(*tables))
        return self("deploy", *flags)

    @property
    def id(self):
        return self.workspace.agents.list()[0].id

    def edit(self, table):
        self.workspace.schedules.put(self.id, Schedule(**table))

    def holds(self, *tables):
        live = [each.schedule for each in self.workspace.schedules.list(self.id) if each.managed]
        return sorted(live, key=lambda each: each.name) == [Schedule(**t) for t in tables]


@pytest.fixture
def timed(request, dago, tmp_path):
    kind, root = request.param, make_project(tmp_path / "shop", schedules(DIGEST))
    name = kind if kind in ("local", "claude") else None
    if kind == "claude":
        request.getfixturevalue("claude")
        edit_agent(root, model=MODEL)
    elif kind == "served":
        request.getfixturevalue("own_server")
    elif name is None:
        request.getfixturevalue("served").apis = (kind,)
    with open_workspace(name) as workspace:
        yield Timed(dago, root, workspace, ("-w", name) if name else ())


@everywhere
def test_deploy_change_roll_back_and_remove(timed):
    assert "and 1 schedule" in timed("plan").ok().stdout
    timed("deploy").ok()
    assert timed.holds(DIGEST)
    assert timed("deploy", "--json").ok().json["changed"] is False
    write_files(timed.root, schedules(LATER, SWEEP))
    plan = timed("plan", "--check", "--json").exits(3).json
    assert plan["summary"] == "1 schedule to add, 1 schedule to change"
    timed("deploy").ok()
    assert timed.holds(LATER, SWEEP)
    assert timed("history").ok().stdout.splitlines()[0].endswith("\tschedules.toml")
    assert timed("schedules", "list").ok().stdout.startswith("morning digest\t0 9 * * 1-5 UTC\t")
    timed("rollback", "--yes").ok()
    assert timed.holds(DIGEST)
    assert "what was rolled back" in timed("deploy").exits(4).stderr
    write_files(timed.root, {"schedules.toml": None})
    timed("deploy").ok()
    assert timed.holds()
    timed("plan", "--check").ok()


@everywhere
def test_an_outside_edit_is_drift_until_it_is_pulled(timed, tmp_path):
    timed.deploy(DIGEST, SWEEP).ok()
    timed.edit(EDITED)
    timed.workspace.schedules.remove(timed.id, "sweep")
    drift = timed("plan", "--check", "--json").exits(4).json["drift"]
    assert drift["schedules"] == ["morning digest", "sweep"]
    assert "schedule sweep" in timed.deploy(LATER, SWEEP).exits(4).stderr
    assert timed("pull", "--json").exits(4).json["conflicts"] == ["schedule morning digest"]
    assert timed.holds(EDITED)

    write_files(timed.root, schedules(DIGEST, SWEEP))
    for folder in (timed.root, tmp_path / "new"):
        timed("pull", timed.id, folder=folder).ok()
        assert load_project(folder).spec.schedules == (Schedule(**EDITED),)
        timed("plan", "--check", folder=folder).ok()
    timed.deploy(LATER).ok()
    timed.edit(EDITED)
    timed("deploy").exits(4)
    timed("deploy", "--overwrite").ok()
    assert timed.holds(LATER)


@everywhere
@pytest.mark.parametrize("step", ["deploy.apply.write_schedules", "deploy.write_schedules._settle"])
def test_a_deploy_that_is_killed_half_way_is_finished_by_the_next(timed, monkeypatch, step):
    def kill(*args, **kwargs):
        raise KeyboardInterrupt

    for tables in ([DIGEST], [LATER, SWEEP], []):
        with monkeypatch.context() as patch:
            patch.setattr(f"dago_cli.{step}", kill)
            timed.deploy(*tables).exits(130)
        timed("plan", "--check").exits(3)
        timed("deploy").ok()
        assert timed.holds(*tables)
        timed("plan", "--check").ok()


@pytest.fixture
def meanwhile(monkeypatch):
    """Call it with what happens between the next deploy's two writes."""

    def arrange(action):
        write = apply.write_schedules

        def late(*args, **kwargs):
            monkeypatch.setattr(apply, "write_schedules", write)
            action()
            return write(*args, **kwargs)

        monkeypatch.setattr(apply, "write_schedules", late)

    return arrange


@locally
def test_a_slow_deploy_undoes_neither_a_later_one_nor_an_edit(timed, meanwhile):
    timed("deploy").ok()
    meanwhile(lambda: timed.deploy(DIGEST).ok())
    timed.deploy(LATER).ok()
    assert timed.holds(DIGEST)
    meanwhile(lambda: timed.edit(EDITED))
    timed.deploy(LATER).exits(4)
    assert timed.holds(EDITED)
    timed("plan", "--check").exits(4)


@locally
def test_a_slow_deploy_leaves_an_edit_that_followed_a_later_one(timed, meanwhile):
    timed("deploy").ok()
    meanwhile(lambda: (timed.deploy(DIGEST).ok(), timed.edit(EDITED)))
    timed.deploy(LATER).ok()
    assert timed.holds(EDITED)


@pytest.mark.parametrize("timed", ["local", OVER_HTTPS[0]], indirect=True)
def test_dagos_own_workspace_guards_the_write_itself(timed, monkeypatch):
    write, held = write_schedules._write, []

    def at_the_last_moment(action):
        def late(*args):
            monkeypatch.setattr(write_schedules, "_write", write)
            action()
            try:
                write(*args)
            finally:
                held.append(timed.holds(LATER))

        monkeypatch.setattr(write_schedules, "_write", late)

    timed("deploy").ok()
    at_the_last_moment(lambda: timed.deploy(DIGEST).ok())
    timed.deploy(LATER).ok()
    at_the_last_moment(lambda: timed.edit(EDITED))
    timed.deploy(LATER).exits(4)
    assert held == [False, False] and timed.holds(EDITED)


@locally
def test_a_dry_run_and_a_diff_name_them(timed):
    [listed] = json.loads(timed("deploy", "--dry-run").ok().stdout)["schedules"]
    assert Schedule(**listed) == Schedule(**DIGEST)
    overlays = {"agent.a.json": {"schedules": False}, "agent.b.json": {"schedules": True}}
    write_files(timed.root, overlays)
    assert json.loads(timed("deploy", "--dry-run", "--env", "a").ok().stdout)["schedules"] == []
    for env in "ab":
        timed("deploy", "--env", env).ok()
    assert "+ schedule morning digest" in timed("diff", "a", "b").ok().stdout


@locally
def test_a_saved_plan_covers_the_live_schedules(timed, tmp_path):
    timed("deploy").ok()
    timed.edit(EDITED)
    timed("plan", "--out", tmp_path / "plan.json").ok()
    timed.edit(LATER)
    assert (
        "stale" in timed("deploy", "--plan", tmp_path / "plan.json", "--overwrite").exits(4).stderr
    )


@locally
def test_a_failed_verification_leaves_the_earlier_ones(timed, model):
    assert "only while `dago serve`" in timed("deploy").ok().stderr
    check = '[[check]]\nname = "a"\nprompt = "Hi"\ncontains = ["never said"]\n'
    write_files(timed.root, {"checks.toml": check})
    timed.deploy(LATER, SWEEP, flags=["--verify"]).exits(5)
    assert timed.holds(DIGEST)
    assert "not deployed" in timed("history").ok().stdout


@pytest.mark.parametrize("timed", ["local", *OVER_HTTPS[:2]], indirect=True)
def test_run_fires_one_now(timed, model):
    timed("deploy").ok()
    assert "morning digest" in timed("schedules", "run", "nightly").exits(1).stderr
    thread = timed("schedules", "run", "morning digest", "--json").ok().json["thread_id"]
    until(lambda: timed.workspace.threads.transcript(thread).thread.status == "idle")
    assert model.asks[-1].prompt == DIGEST["prompt"]
    [listed] = timed("schedules", "list", "--json").ok().json["schedules"]
    assert "T08:00:00" in listed["next_run"]
    assert listed["last_thread_id"] == (None if timed.workspace.threads.note else thread)


@pytest.mark.parametrize("timed", ["fleet"], indirect=True)
def test_without_schedules_nothing_is_asked_or_stored(timed, served):
    write_files(timed.root, {"schedules.toml": None})
    for command in ("deploy", "plan", "status", "pull", "deploy"):
        timed(command).ok()
    assert [r.path for r in served.requests if "schedules" in r.path] == []
    files = served.agents[0].tree.files
    assert sorted(files) == ["AGENTS.md", "dago-manifest.json"]
    assert json.loads(files["dago-manifest.json"])["deploys"][0]["replacing"] == []


@on_fleet
@pytest.mark.parametrize(
    ("change", "said"),
    [({"timezone": "Europe/Berlin"}, "in UTC"), ({"cron": "1,58 0,23 * * *"}, "5 minutes")],
)
def test_what_fleet_cannot_express_is_refused_before_any_write(timed, served, change, said):
    assert said in timed.deploy(DIGEST | change).exits(1).stderr
    assert served.writes == []


@pytest.mark.parametrize("timed", ["deepagents"], indirect=True)
def test_a_service_without_schedules_takes_the_project_with_them_off(timed, served):
    assert '"schedules": false' in timed("deploy").exits(1).stderr
    assert served.writes == []
    edit_agent(timed.root, schedules=False)
    timed("deploy").ok()


@locally
def test_a_run_names_the_revision_that_history_lists(timed, model):
    for tables in ([DIGEST], [LATER]):
        timed.deploy(*tables, flags=["--verify"]).ok()
        thread = timed("run", "Hi", "--json").ok().json["thread_id"]
        [run] = timed.workspace.threads.transcript(thread).runs
        assert timed("history", "--json").ok().json["history"][0]["revision"][:16] == run.revision


def writes(method):
    return lambda request: request.method == method and "/schedules" in request.route


@on_fleet
def test_fleet_keeps_others_schedules_and_makes_dagos_once(timed, served):
    faults.at(served, writes("POST"), faults.drop_reply)
    assert "Another user's key" in timed("deploy").ok().stderr
    theirs = {"display_name": "morning digest", "cron": "0 1 * * *", "input_message": "Mine."}
    served.call("POST", f"/v1/fleet/agents/{timed.id}/schedules", theirs)
    faults.at(served, writes("PATCH"), faults.answer(405), times=-1)
    timed.deploy(LATER).ok()
    assert timed.holds(LATER)
    timed.deploy().ok()
    assert timed("history").ok().stdout.splitlines()[0].endswith("\tschedules.toml")
    assert timed("schedules", "list").ok().stdout.startswith("morning digest (not dago's)\t0 1 ")


@on_fleet
def test_a_write_that_fleet_does_not_keep_is_an_error(timed, served):
    def switched_off(request, forward):
        return forward(dataclasses.replace(request, body=request.body | {"enabled": False}))

    for method in ("POST", "PATCH"):
        faults.at(served, writes(method), switched_off, times=-1)
    assert timed("deploy", "--json").exits(1).json["error"]["code"] == "not_kept"


@on_fleet
def test_a_schedule_that_two_deploys_both_made_is_left_once(timed, served):
    timed("deploy").ok()
    # The stand-in keeps names apart, so the twin is shown under the first one's.
    twin = {"display_name": "twin", "cron": DIGEST["cron"], "input_message": DIGEST["prompt"]}
    served.call("POST", f"/v1/fleet/agents/{timed.id}/schedules", twin)

    def as_twins(request, forward):
        response = forward(request)
        items = [
            item | {"display_name": "morning digest [dago]"} for item in response.body["items"]
        ]
        return dataclasses.replace(response, body={"items": items})

    faults.at(served, writes("GET"), as_twins, times=-1)
    assert "has twice" in timed("plan", "--check").exits(3).stdout
    timed("deploy").ok()
    assert timed.holds(DIGEST)
