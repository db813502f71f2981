"""The service judges the real runs of a rollout, and ends it by what they show."""

import json
import threading
from datetime import UTC, datetime, timedelta

import pytest

from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.comparison import Score
from dago_cli.core.errors import DagoError
from dago_cli.core.monitors import Monitor
from dago_cli.core.prices import priced
from dago_cli.core.usage import Tokens, total_tokens
from dago_cli.judging import matching
from dago_cli.ops.conversation import Conversation
from dago_cli.service.monitoring import judge, rubrics
from dago_cli.service.rollouts import RolloutService
from dago_cli.service.runs import RunService
from dago_cli.service.store import verdicts
from dago_cli.system.tasks import Task, each
from dago_cli.wire.values import dump
from tests.support.model_apis import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.model_server import Failure, call
from tests.support.rollouts import deploying, start_rollout
from tests.support.running import add_agent, gated_tools
from tests.support.waiting import until

pytestmark = pytest.mark.slow

MODEL = "openai:gpt-5.5"
CALL = priced(Tokens(MODEL, INPUT_TOKENS, OUTPUT_TOKENS))
REFUNDS = Monitor("no refunds", not_contains=("full refund",))
KIND = Monitor("kind", rubric="It is kind.", sample=1)


def is_grading(ask):
    return ask.system.startswith("You grade")


def graded(passed):
    return json.dumps({"reason": "So it is.", "pass": passed})


class Canary:
    """A rollout on `-w local`, whose test says which side each thread is on."""

    def __init__(self, local, mcp, *monitors, share=10, promote_after=None, new=(), **settings):
        self.local = local
        self.agent = add_agent(local, gated_tools(mcp), model=MODEL, **settings)
        options = {"promote_after": promote_after, "monitors": tuple(dump(monitors))}
        write = deploying("NEW", **{"model": MODEL, **dict(new)})
        start_rollout(local, self.agent, write, share, **options)

    def talk(self, *, candidate=True, user=None):
        talk = Conversation.start(self.local.runs, self.agent)
        with self.local.database.write() as db:
            query = "UPDATE threads SET on_candidate = ?, end_user = ? WHERE id = ?"
            db.execute(query, (int(candidate), user, talk.thread_id))
        return talk

    def status(self):
        while self.local.judging:
            self.local.judging.pop().result()
        return self.local.rollouts.status(self.agent)


@pytest.fixture
def canary(local, mcp, model):
    return lambda *monitors, **options: Canary(local, mcp, *monitors, **options)


@pytest.fixture
def unjudged(monkeypatch):
    """As if each command died once its run had ended."""
    monkeypatch.setattr(RunService, "_judge_soon", lambda self: None)


def test_a_candidate_that_fails_a_monitor_is_withdrawn_and_no_reply_is_touched(canary, model):
    model.script = lambda ask: "A **full** refund!" if ask.system.startswith("NEW") else "No."
    rollout = canary(REFUNDS)
    rollout.talk(candidate=False).say("Refund?")
    talks = []
    while (status := rollout.status()).rollout.state == "running":
        assert len(talks) < 6
        talks.append(rollout.talk())
        assert talks[-1].say("Refund?").response == "A **full** refund!"
    failed = len(talks)
    assert status.rollout.reason == (
        f'The candidate failed monitor "no refunds" in {failed} of {failed} runs, '
        "and the live revision in 0 of 1."
    )
    assert [each.id for each in status.failed_threads] == [t.thread_id for t in reversed(talks)]
    assert talks[0].say("Refund?").response == "No."


def test_a_monitor_reads_what_was_said_before_a_call(canary, model):
    model.play(["A full refund!", call("search", query="x")], "Bye.")
    rollout = canary(REFUNDS)
    rollout.talk().say("Go.")
    assert rollout.status().monitors[0].candidate == Score(1, 1)


def test_one_thread_that_fails_again_and_again_withdraws_nothing(canary):
    rollout = canary(REFUNDS)
    talk = rollout.talk()
    for _ in range(5):
        talk.say("full refund")
    status = rollout.status()
    assert (status.rollout.state, status.monitors[0].candidate) == ("running", Score(5, 5))


def test_one_user_whose_threads_all_fail_withdraws_nothing_but_a_few_users_do(canary):
    rollout = canary(REFUNDS)
    for _ in range(5):
        rollout.talk(user="a").say("full refund")
    status = rollout.status()
    assert (status.rollout.state, status.monitors[0].candidate) == ("running", Score(5, 5))
    for user in "bc":
        rollout.talk(user=user).say("full refund")
    assert rollout.status().rollout.state == "aborted"


def test_a_pause_and_its_answer_are_one_run_and_a_rejection_is_no_tool_error(canary, model):
    model.play(call("send", to="a"), "Done.")
    rollout = canary(
        Monitor("never", never_calls=(CallPattern("send"),)),
        Monitor("errors", no_tool_errors=True),
        Monitor("tokens", max_tokens=total_tokens([CALL]) + 1),
        Monitor("text", contains=("Done",)),
    )
    talk = rollout.talk()
    assert talk.say("Go.").status == "paused"
    paused = rollout.status()
    assert (paused.runs.candidate, paused.candidate.usage) == (Score(), ())
    assert [each.candidate for each in paused.monitors] == [Score(1, 1), Score(), Score(), Score()]
    talk.decide(False)
    done = rollout.status()
    assert done.runs.candidate == Score(1, 0)
    assert [each.candidate.failed for each in done.monitors] == [1, 0, 1, 0]
    assert {each.candidate.judged for each in done.monitors} == {1}
    assert total_tokens(done.candidate.usage) == 2 * total_tokens([CALL])


def test_an_error_and_a_limit_are_failures_and_a_cancelled_run_is_none(canary, local, model):
    rollout, release = canary(share=50, **{"limits.max_steps": 1}), threading.Event()
    model.script = lambda ask: Failure("No.")
    assert rollout.talk().say("Go.").status == "failed"
    model.script = lambda ask: call("search", query="x")
    assert rollout.talk().say("Go.").error.code == "max_steps"
    model.script = lambda ask: release.wait(30) and "Late."
    talk = rollout.talk()
    waiting = Task(lambda: talk.say("Wait."))
    until(lambda: model.asks[-1].prompt == "Wait.")
    local.threads.cancel(talk.thread_id)
    assert waiting.result().error.code == "cancelled"
    release.set()
    assert rollout.status().runs.candidate == Score(2, 2)


def test_a_candidate_that_cannot_start_its_runs_is_withdrawn(canary, local):
    rollout = canary(new={"model": "anthropic:has-no-key"})
    results = [rollout.talk().say("Go.").status for _ in range(3)]
    assert (results, RolloutService(local).get(rollout.agent).state) == (["failed"] * 3, "aborted")


def test_a_candidate_whose_day_is_spent_is_withdrawn(local, mcp, model):
    rollout = Canary(local, mcp, new={"limits.daily_cost": CALL.cost / 2})
    assert rollout.talk().say("Go.").status == "completed"
    codes = [rollout.talk().say("Go.").error.code for _ in range(3)]
    assert (codes, rollout.status().rollout.state) == (["daily_cost"] * 3, "aborted")


def test_each_run_is_counted_once_however_many_judge_it(canary, local, unjudged, monkeypatch):
    rollout, together, judge_turn = canary(REFUNDS), threading.Barrier(3), judge._verdicts
    rollout.talk().say("Hi.")

    def meet(*given, **options):
        together.wait(30)
        return judge_turn(*given, **options)

    monkeypatch.setattr(judge, "_verdicts", meet)
    each(judge.judge_due, [local] * 3)
    assert rollout.status().runs.candidate == Score(1, 0)


def test_promotion_waits_for_a_run_that_is_still_going(canary, model):
    release = threading.Event()
    model.script = lambda ask: (ask.prompt == "Hi." or release.wait(30)) and "Hello."
    rollout = canary(promote_after=1)
    slow = Task(lambda: rollout.talk().say("Think."))
    until(lambda: model.asks)
    rollout.talk().say("Hi.")
    status = rollout.status()
    assert (status.rollout.state, status.held) == ("running", "It waits for the verdicts on 1 run.")
    release.set()
    slow.result()
    assert rollout.status().rollout.state == "promoted"


def test_a_rubric_delays_no_reply_and_its_cost_counts_everywhere(canary, local, model):
    release = threading.Event()
    model.script = lambda ask: release.wait(30) and graded(True) if is_grading(ask) else "Hello."
    rollout = canary(KIND, promote_after=1, **{"limits.daily_cost": 100})
    assert rollout.talk().say("Hi.").response == "Hello."
    until(lambda: any(map(is_grading, model.asks)))
    assert local.rollouts.status(rollout.agent).rollout.state == "running"
    release.set()
    status = rollout.status()
    assert (status.rollout.state, status.grading) == ("promoted", (CALL,))
    assert json.loads(model.asks[-1].prompt)["conversation"] == [{"user": "Hi."}]
    (row,) = local.usage.rows(rollout.agent, since=datetime.now(UTC) - timedelta(hours=1))
    assert (row.runs, total_tokens(row.usage)) == (1, 2 * total_tokens([CALL]))
    with local.database.read() as db:
        spent = db.execute("SELECT cost FROM daily_costs").fetchone()[0]
    assert spent == pytest.approx(2 * CALL.cost)


def test_what_cannot_be_judged_neither_withdraws_nor_promotes(canary, model, monkeypatch):
    monkeypatch.setattr(matching, "SECONDS", 0.01)
    model.script = lambda ask: Failure("Down.") if is_grading(ask) else "word " * 40 + "!"
    both = Monitor("both", rubric="Kind.", sample=1, matches=(r"^(\w|\w\w|\s)+$",))
    rollout = canary(both, promote_after=1)
    rollout.talk().say("Hi.")
    status = rollout.status()
    found = {each.name: each.candidate for each in status.monitors}
    assert found == {"both": Score(unjudged=1), "both (rubric)": Score(unjudged=1)}
    assert status.rollout.state == "running" and "too few verdicts" in status.held


def test_a_grade_that_a_killed_process_took_is_made_later(canary, local, model, unjudged, tmp_path):
    model.script = lambda ask: graded(False) if is_grading(ask) else "Go away."
    rollout = canary(KIND)
    rollout.talk().say("Hi.")
    judge.judge_due(local)
    with local.database.write() as db:
        assert verdicts.take_grade(db, verdicts.due_grades(db, 1)[0], seconds=0.5)

    def score():
        rubrics.grade_due(local, tmp_path, pytest.fail)
        return rollout.status().monitors[0].candidate

    until(lambda: score() == Score(1, 1))
    assert sum(map(is_grading, model.asks)) == 1


def test_a_deleted_thread_leaves_only_its_counts(canary, local):
    rollout = canary(REFUNDS)
    talk = rollout.talk()
    talk.say("full refund")
    assert rollout.status().failed_threads
    local.threads.delete(talk.thread_id)
    status = rollout.status()
    assert (status.failed_threads, status.monitors[0].candidate) == ((), Score(1, 1))


@pytest.mark.parametrize(
    ("monitor", "words"),
    [
        ({"name": "m", "contains": "text"}, "`monitors.0.contains` is not valid"),
        ({"name": "m", "matches": ["("]}, "is not a regular expression"),
        ({"name": "m", "tone": "kind"}, "cannot judge `tone`"),
        ({"name": "m", "rubric": "r", "sample": 0}, "`sample` must be above 0"),
        ({"name": "m", "rubric": "r", "grader": "openai:unpriced"}, "has no known price"),
    ],
)
def test_a_monitor_that_cannot_be_judged_starts_no_rollout(local, monitor, words):
    agent = add_agent(local, model=MODEL, **{"limits.daily_cost": 5})
    with pytest.raises(DagoError, match=words):
        start_rollout(local, agent, deploying("NEW", model=MODEL), monitors=(monitor,))
    assert RolloutService(local).get(agent) is None
