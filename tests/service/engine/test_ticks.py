"""Schedules fire when they say that they will, and one at a time."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from dago_cli.core.errors import UsageError
from dago_cli.core.schedules import Schedule
from dago_cli.core.threads import ThreadQuery
from dago_cli.core.ticks import next_tick
from dago_cli.service.engine.ticker import Ticker
from dago_cli.service.store import runs, schedules
from dago_cli.service.store.audit import read_audit
from tests.support.running import add_agent

START = datetime(2091, 1, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
ZONES = ["UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"]
FIELDS = [
    ["0", "30", "59", "15,45"],
    ["0", "2", "9", "23", "1-3", "*/12"],
    ["*", "*", "1", "31", "L", "LW", "*/10", "25-31", "5/15"],
    ["*", "*", "2", "MAR,OCT", "*/3", "4-9"],
    ["*", "0", "7", "5L", "1#2", "SUN", "6-7", "*/4", "3#5"],
]


@pytest.fixture
def agent(local):
    return add_agent(local)


def put(local, agent, cron, timezone="UTC", name="digest"):
    local.schedules.put(agent, Schedule(name=name, cron=cron, timezone=timezone, prompt="Go."))


def threads_of(local):
    return local.threads.list(ThreadQuery(limit=100)).threads


def end_runs(local):
    with local.database.write() as db:
        for run in runs.select(db, "ended_at IS NULL"):
            runs.end(db, run, "completed")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_over_a_year_the_ticks_that_fire_are_those_that_were_listed(
    local, agent, monkeypatch, seed
):
    choose, now = random.Random(seed), START
    put(local, agent, "0 9 * * 5L", name="last friday")
    put(local, agent, "30 2 * 3,10 0", "Europe/Berlin", name="when the clocks change")
    for number in range(10):
        cron = " ".join(map(choose.choice, FIELDS))
        try:
            put(local, agent, cron, choose.choice(ZONES), name=f"{number}: {cron}")
        except UsageError:  # such as the 31st of February
            continue

    class Clock(datetime):
        @classmethod
        def now(cls, tz=None):
            return now

    def started():
        with local.database.read() as db:
            return {run.started_by for run in runs.select(db, "ended_at IS NULL")}

    monkeypatch.setattr(schedules, "datetime", Clock)
    ticker, fridays = Ticker(local, pytest.fail, START), []
    while now.year == START.year:
        listed = {s.schedule.name: s.next_run for s in local.schedules.list(agent) if s.next_run}
        due = min(listed.values())
        assert due > now
        ticker.fire_due(due - timedelta(seconds=1), not_before=START)
        assert not started()
        now = due + timedelta(seconds=choose.random())
        ticker.fire_due(now, not_before=START)
        assert started() == {f"schedule {name}" for name, at in listed.items() if at == due}
        fridays += [due] if listed["last friday"] == due else []
        end_runs(local)
    assert [day.day for day in fridays[:12]] == [26, 23, 30, 27, 25, 29, 27, 31, 28, 26, 30, 28]


def test_in_an_hour_that_comes_twice_the_next_run_is_not_in_the_past():
    night = Schedule(name="night", cron="30 2 * * *", timezone="Europe/Berlin", prompt="Go.")
    second_passing = datetime(2027, 10, 31, 1, 15, tzinfo=UTC)
    assert next_tick(night, second_passing) == datetime(2027, 11, 1, 1, 30, tzinfo=UTC)


def test_a_tick_is_skipped_visibly_while_the_last_run_works(dago, local, agent):
    put(local, agent, "* * * * *")
    log = []
    first, second = (Ticker(local, lambda e, **_: log.append(e), START) for _ in range(2))
    first.fire_due(START + 3 * MINUTE, not_before=START)
    end_runs(local)
    second.fire_due(START + 3 * MINUTE, not_before=START)  # a replica that comes to them later

    (thread,) = threads_of(local)
    assert log == ["tick-skipped"] * 2
    assert first.dropped["skipped"] + second.dropped["skipped"] == 2
    assert (
        "then 2 ticks skipped" in dago("schedules", "list", "--agent", agent, "-w", "local").stdout
    )
    entries = read_audit(local.database, limit=2)
    assert {(e.actor, e.action, e.subject) for e in entries} == {
        ("schedule digest", "skip-tick", thread.id)
    }
    first.fire_due(START + 4 * MINUTE, not_before=START)
    assert (len(threads_of(local)), local.schedules.list(agent)[0].skipped_ticks) == (2, 0)


def test_a_run_whose_process_died_holds_up_no_tick(local, agent):
    put(local, agent, "* * * * *")
    ticker = Ticker(local, pytest.fail, START)
    ticker.fire_due(START + MINUTE, not_before=START)
    with local.database.write() as db:
        db.execute("UPDATE runs SET durable = 0")
    ticker.fire_due(START + 2 * MINUTE, not_before=START)
    assert len(threads_of(local)) == 2


def test_missed_ticks_are_not_made_up(local, agent):
    put(local, agent, "0 * * * *")
    ticker, back = Ticker(local, pytest.fail, START), START + 150 * MINUTE
    ticker.fire_due(back, not_before=back)
    assert not threads_of(local)
    assert ticker.dropped == {"skipped": 0, "missed": 2}
    ticker.fire_due(START + 180 * MINUTE, not_before=back)
    assert len(threads_of(local)) == 1
